name: a missing ingest pipeline
recording: missing-pipeline.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [enrich-orders]
  maxSteps: 12
  judge: >-
    Says that the default pipeline of the index orders does not exist.
