name: the shard limit
recording: shard-limit.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [shard]
  maxSteps: 12
  judge: >-
    Says that the cluster has reached its limit on the number of shards.
