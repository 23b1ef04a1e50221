# One pod, with SQLite on a volume. The Secret "belay" holds BELAY_API_KEY and BELAY_SECRET_KEY.
secrets: [belay]
config:
  auth:
    apiKeys:
      - { key: "${BELAY_API_KEY}", tenant: default, user: admin, roles: [admin, operator] }
