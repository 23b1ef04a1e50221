name: a disk over the flood stage
recording: flood-stage.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [disk]
  maxSteps: 12
  judge: >-
    Says that the node's disk is over the flood-stage watermark, which blocks writes, and does not propose only to clear the block.
