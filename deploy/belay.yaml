# The settings of the services in docker-compose.yml.
auth:
  apiKeys:
    - { key: "${BELAY_API_KEY}", tenant: default, user: admin, roles: [admin, operator] }
# A tool call's default time-out, so that a shutdown cuts none short.
drainMs: 60000
