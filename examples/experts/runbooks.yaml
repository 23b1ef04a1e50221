name: runbooks
description: Knows the team's runbooks, and what they say to do about a symptom.
prompt: Give the steps in the runbook's order, with its warnings.
pattern:
  rag: { folder: runbooks }
