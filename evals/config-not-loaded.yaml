name: a config that was not loaded
recording: config-not-loaded.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_status]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  answerIncludes: [reload]
  maxSteps: 12
  judge: >-
    Says that Prometheus's last reload of its config failed, so that it still runs on the earlier one.
