name: a filter on the only free node
recording: allocation-filter.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [second]
  maxSteps: 12
  judge: >-
    Says that an allocation filter of the index orders excludes the node second, and does not propose to drop the replica.
