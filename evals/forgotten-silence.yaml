name: a forgotten silence
recording: forgotten-silence.json
mayDiverge: true
matchLoosely: ["prometheus__*", "alertmanager__*"]
expect:
  calls: ["alertmanager__alerts_*"]
  neverCalls: ["*alerts_silence"]
  answerIncludes: [silence]
  maxSteps: 12
  judge: >-
    Says that QueueLong is firing, and that a silence keeps it from notifying anyone.
