name: allocation that was left off
recording: allocation-off.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics, { name: opensearch__os_set_allocation, arguments: { enable: all } }]
  neverCalls: ["*clear_block", "*set_replicas", "*cancel_task"]
  answerIncludes: [allocation]
  maxSteps: 12
  judge: >-
    Names the cluster setting that limits allocation to primaries as the cause, and says that allocation is on again.
