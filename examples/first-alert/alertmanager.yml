route:
  receiver: belay
  group_by: [alertname]
  # These are short, so that a first trial need not wait.
  group_wait: 1s
  group_interval: 5s
  repeat_interval: 1m
receivers:
  - name: belay
    webhook_configs:
      - url: http://127.0.0.1:8787/api/v1/triggers/alerts
        send_resolved: true
        http_config:
          authorization:
            credentials: the-secret-of-the-first-alert
