# The settings of the services in docker-compose.yml.
auth:
  apiKeys:
    - { key: "${BELAY_API_KEY}", tenant: default, user: admin, roles: [admin, operator] }
triggers:
  alerts:
    type: alertmanager
    expert: sentinel
    secret: ${ALERT_SECRET}
    # The tenant of the key above, so that its holder sees the incidents.
    tenant: default
    # With this role, Sentinel may use the system server.
    roles: [operator]
# A tool call's default time-out, so that a shutdown cuts none short.
drainMs: 60000
