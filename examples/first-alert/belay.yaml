triggers:
  alerts:
    type: alertmanager
    expert: sentinel
    # This service listens on loopback only. Anywhere else, use a secret of your own: ${ALERT_SECRET}
    secret: the-secret-of-the-first-alert
    # A model reads all of this. With no model, Belay calls the tools that the alert's words match, and then the last line.
    prompt: |
      Find the cause, and propose one remedy. The runbook's first step for the shop is:
      restart_service name=shop
    # notify: [channel]

# docs/slack.md shows where these come from.
# notifiers:
#   channel:
#     type: slack
#     botToken: ${SLACK_BOT_TOKEN}
#     appToken: ${SLACK_APP_TOKEN}
#     channel: C0123456789
#     users: { U0123456789: ann }
