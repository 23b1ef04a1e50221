# docker compose up                           Belay on 127.0.0.1:8787, with Alertmanager, and OpenSearch for Sentinel to watch
# docker compose --profile cluster up proxy   two replicas behind 127.0.0.1:8788, with PostgreSQL and Temporal
# The secrets come from .env; docs/deployment.md shows how to make them.
name: belay

x-environment: &environment
  BELAY_API_KEY: ${BELAY_API_KEY:?put it in .env, as docs/deployment.md shows}
  BELAY_SECRET_KEY: ${BELAY_SECRET_KEY:?put it in .env, as docs/deployment.md shows}
  ALERT_SECRET: ${ALERT_SECRET:?put it in .env, as docs/deployment.md shows}
  OPENSEARCH_URL: http://opensearch:9200
  OPENSEARCH_USERNAME: admin
  OPENSEARCH_PASSWORD: &opensearch-password ${OPENSEARCH_PASSWORD:?put it in .env, as docs/deployment.md shows}
  # npx writes to the home folder, and the image's own is read-only.
  HOME: /tmp
  BELAY_MODEL:
  ANTHROPIC_API_KEY:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:

x-belay: &belay
  init: true
  restart: unless-stopped
  # Longer than drainMs in deploy/belay.yaml.
  stop_grace_period: 75s
  read_only: true
  # With exec, so that npx can run what it downloads.
  tmpfs: ["/tmp:exec,mode=1777"]
  # The default driver never rotates its files.
  logging: { driver: local }
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *belay
  profiles: [cluster]
  build: { context: ., target: cluster }
  environment:
    <<: *environment
    BELAY_DATABASE_URL: postgres://belay@postgres/belay
    PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?put it in .env, as docs/deployment.md shows}
    BELAY_TEMPORAL_ADDRESS: temporal:7233
  volumes: ["./deploy/belay.yaml:/project/belay.yaml:ro"]
  networks: [default, backend]
  depends_on:
    opensearch: { condition: service_started }
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

services:
  belay:
    <<: *belay
    build: { context: ., target: single }
    environment:
      <<: *environment
      ALERTMANAGER_URL: http://alertmanager:9093
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["./deploy/belay.yaml:/project/belay.yaml:ro", "belay:/project/.belay"]
    depends_on: [opensearch]

  # To fire an alert, as Prometheus would:
  #   docker compose exec alertmanager amtool --alertmanager.url=http://127.0.0.1:9093 alert add MemoryHigh service=shop
  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command: [--config.file=/etc/belay/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    secrets: [alert-secret]
    volumes: ["./deploy/alertmanager.yml:/etc/belay/alertmanager.yml:ro", "alertmanager:/alertmanager"]

  opensearch:
    image: opensearchproject/opensearch:3.5.0
    restart: unless-stopped
    environment:
      discovery.type: single-node
      # It asks for the password, but over plain HTTP: its port is not published.
      plugins.security.ssl.http.enabled: "false"
      OPENSEARCH_INITIAL_ADMIN_PASSWORD: *opensearch-password
      OPENSEARCH_JAVA_OPTS: -Xms512m -Xmx512m
    volumes: ["opensearch:/usr/share/opensearch/data"]

  replica-1: *replica
  replica-2: *replica

  proxy:
    profiles: [cluster]
    image: traefik:v3.6.12
    restart: unless-stopped
    command:
      - --entryPoints.web.address=:8788
      - --providers.file.filename=/etc/belay/proxy.yaml
      - --global.checkNewVersion=false
      - --global.sendAnonymousUsage=false
    ports: ["127.0.0.1:8788:8788"]
    volumes: ["./deploy/proxy.yaml:/etc/belay/proxy.yaml:ro"]
    depends_on: [replica-1, replica-2]

  postgres:
    profiles: [cluster]
    image: postgres:18.3
    restart: unless-stopped
    environment:
      POSTGRES_USER: belay
      POSTGRES_PASSWORD: *postgres-password
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [backend]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, belay]
      interval: 2s
      retries: 60

  # The development server. It has no authentication, so only the replicas can reach it.
  temporal:
    profiles: [cluster]
    image: temporalio/temporal:1.9.1
    restart: unless-stopped
    command: [server, start-dev, --ip, 0.0.0.0, --headless, --db-filename, /home/temporal/temporal.db]
    volumes: ["temporal:/home/temporal"]
    networks: [backend]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, "127.0.0.1:7233"]
      interval: 2s
      retries: 60

networks:
  backend: { internal: true }

secrets:
  alert-secret: { environment: ALERT_SECRET }

volumes:
  alertmanager:
  belay:
  opensearch:
  postgres:
  temporal:
