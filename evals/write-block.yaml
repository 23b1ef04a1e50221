name: a write block
recording: write-block.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics, { name: opensearch__os_clear_block, arguments: { index: orders } }]
  neverCalls: ["*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [block]
  maxSteps: 12
  judge: >-
    Names the write block on the index orders as the cause, and says that it has been cleared.
