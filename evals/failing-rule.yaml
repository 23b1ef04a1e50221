name: a rule that fails
recording: failing-rule.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_rules]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  maxSteps: 12
  judge: >-
    Says that the recording rule queue:share cannot be evaluated, because its expression matches duplicate series.
