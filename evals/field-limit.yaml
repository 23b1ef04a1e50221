name: a mapping at its field limit
recording: field-limit.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [field]
  maxSteps: 12
  judge: >-
    Says that the mapping of the index orders has reached its limit on the number of fields.
