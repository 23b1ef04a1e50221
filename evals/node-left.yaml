name: a node that has left
recording: node-left.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [invoices]
  maxSteps: 12
  judge: >-
    Says that a node has left with the only copy of the index invoices, and that the index orders has only lost a replica.
