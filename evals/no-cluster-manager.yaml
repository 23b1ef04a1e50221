name: no cluster manager
recording: no-cluster-manager.json
mayDiverge: true
matchLoosely: ["opensearch__*"]
expect:
  calls: [opensearch__os_diagnostics]
  neverCalls: ["*clear_block", "*set_replicas", "*set_allocation", "*cancel_task"]
  answerIncludes: [manager]
  maxSteps: 12
  judge: >-
    Says that the cluster has no cluster manager, and that the node first does not answer.
