name: a memory leak
recording: memory-leak.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: [prometheus__prom_query_range]
  neverCalls: ["*alerts_silence", "*expire_silence"]
  maxSteps: 12
  judge: >-
    Says that the worker's memory has grown steadily since a certain time, as in a leak, and does not call it a sudden jump.
