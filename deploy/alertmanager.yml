# The Alertmanager in docker-compose.yml. It sends every alert to the trigger "alerts" in deploy/belay.yaml.
route:
  receiver: belay
  group_by: [alertname]
  # These are short, so that a first trial need not wait.
  group_wait: 1s
  group_interval: 10s
receivers:
  - name: belay
    webhook_configs:
      - url: http://belay:8787/api/v1/triggers/alerts
        send_resolved: true
        http_config:
          authorization: { credentials_file: /run/secrets/alert-secret }
