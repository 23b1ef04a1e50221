name: on-call
description: Works out what is wrong, and what the runbooks say to do about it.
prompt: >-
  Ask sentinel what is happening, and runbooks what to do about it.
  Answer with the cause, the evidence and the steps, and keep the citations.
pattern:
  supervisor: { experts: [sentinel, runbooks], maxToolRounds: 4 }
