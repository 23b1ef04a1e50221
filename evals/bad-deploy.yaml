name: errors after a deploy
recording: bad-deploy.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_query_range]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  answerIncludes: ["2.0"]
  maxSteps: 12
  judge: >-
    Names the deploy of version 2.0 on instance a as the likely cause, because the errors rose there at that time and not on instance b.
