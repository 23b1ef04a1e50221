# Two replicas. The Secret "belay" holds BELAY_API_KEY and BELAY_SECRET_KEY, and "belay-postgres" holds the key "url".
replicas: 2
postgres: { secret: belay-postgres }
temporal: { address: "temporal-frontend.temporal:7233" }
secrets: [belay]
config:
  auth:
    apiKeys:
      - { key: "${BELAY_API_KEY}", tenant: default, user: admin, roles: [admin, operator] }
