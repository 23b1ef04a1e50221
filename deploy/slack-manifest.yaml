# The Slack app for a notifier of type `slack`. docs/slack.md says how to install it.
display_information:
  name: Belay
  description: Investigates alerts, and asks before it changes anything.
features:
  bot_user:
    display_name: belay
oauth_config:
  scopes:
    bot:
      # Posts and updates its messages, and tells a person privately why a request was refused.
      - chat:write
      # Looks for a message of its own after a lost reply, so that it does not post twice.
      # This is for a public channel. For a private one, put groups:history in its place.
      - channels:history
      # Hears messages that mention it. An app that only posts needs neither this nor the settings below.
      - app_mentions:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
