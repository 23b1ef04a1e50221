name: a target that is down
recording: target-down.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_targets]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  maxSteps: 12
  judge: >-
    Says that the connection to the db target is refused, or that nothing listens on its port.
