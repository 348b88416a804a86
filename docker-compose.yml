# PostgreSQL, two replicas, and a proxy that sends each project to one of them. See docs/operating.md.
name: agreegate

x-replica: &replica
  build: .
  environment:
    AGREEGATE_DATABASE_URL: postgresql://agreegate@database/agreegate
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    AGREEGATE_ADMIN_TOKEN: ${AGREEGATE_ADMIN_TOKEN:?set AGREEGATE_ADMIN_TOKEN in .env}
    AGREEGATE_CACHE_MB: ${AGREEGATE_CACHE_MB:-}
    AGREEGATE_WORKERS: ${AGREEGATE_WORKERS:-}
    AGREEGATE_LOG_LEVEL: ${AGREEGATE_LOG_LEVEL:-}
    AGREEGATE_PROXY_COUNT: 1
    AGREEGATE_PUBLIC_URL: ${AGREEGATE_PUBLIC_URL:-}
    AGREEGATE_OIDC_ISSUER: ${AGREEGATE_OIDC_ISSUER:-}
    AGREEGATE_OIDC_CLIENT_ID: ${AGREEGATE_OIDC_CLIENT_ID:-}
    AGREEGATE_OIDC_CLIENT_SECRET: ${AGREEGATE_OIDC_CLIENT_SECRET:-}
    AGREEGATE_ALERT_ALLOW: ${AGREEGATE_ALERT_ALLOW:-}
    AGREEGATE_ALERT_PROXY: ${AGREEGATE_ALERT_PROXY:-}
    AGREEGATE_ALERT_SECONDS: ${AGREEGATE_ALERT_SECONDS:-}
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 2m

services:
  database:
    image: postgres:${POSTGRES_VERSION:-18}
    command: [postgres, -c, max_connections=300] # each core of each replica has a worker process
    environment:
      # The volume's root, whatever the image's default. PostgreSQL then refuses another major version's data
      # instead of creating an empty database beside it.
      PGDATA: /database
      POSTGRES_USER: agreegate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - ${POSTGRES_VOLUME:-database}:/database
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=agreegate"]
      interval: 5s
      retries: 12
    restart: unless-stopped

  replica-1: *replica
  replica-2: *replica

  proxy:
    image: nginxinc/nginx-unprivileged:stable-alpine
    environment:
      LISTEN: "8080"
      REPLICA_1: replica-1:8000
      REPLICA_2: replica-2:8000
    volumes:
      - ./deploy/proxy.conf.template:/etc/nginx/templates/default.conf.template:ro
    ports:
      - ${AGREEGATE_LISTEN:-127.0.0.1:8000}:8080
    depends_on:
      # nginx looks the replicas up when it starts, so it restarts with them.
      replica-1: {condition: service_healthy, restart: true}
      replica-2: {condition: service_healthy, restart: true}
    healthcheck:
      test: ["CMD", "wget", "--quiet", "--spider", "http://127.0.0.1:8080/healthz"]
      interval: 10s
    restart: unless-stopped

volumes:
  database:
  database-18: # the target of an upgrade from PostgreSQL 17, which leaves the first volume intact
