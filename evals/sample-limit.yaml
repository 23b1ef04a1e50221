name: a scrape over its sample limit
recording: sample-limit.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_targets]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  answerIncludes: [limit]
  maxSteps: 12
  judge: >-
    Says that the scrape of the job "limited" returns more samples than its sample_limit allows.
