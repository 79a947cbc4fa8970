# Prefect on PostgreSQL, a Dask cluster, and graphmill serving DATA/graphmill.yaml.
#   DATA=/srv/graphs DB_PASSWORD=… UI_LOGIN=admin:… docker compose -f deployments/compose.yaml up
# Only the UI is published, on 127.0.0.1. DATA must be writable by user 1000.
name: graphmill

x-graphmill: &graphmill
  image: graphmill
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes: ["${DATA:?the folder that holds graphmill.yaml}:/data"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: prefect
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DB_PASSWORD:?a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect:
    <<: *graphmill
    # The other services use this image. If each built it, they would race for its tag.
    build: {context: .., dockerfile: deployments/Dockerfile.cpu}
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      # Not as a URL, in which the password would have to be escaped.
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${DB_PASSWORD}
      PREFECT_SERVER_API_AUTH_STRING: ${UI_LOGIN:?user:password for the UI}
      PREFECT_UI_API_URL: /api
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  scheduler:
    <<: *graphmill
    command: [dask, scheduler, --no-dashboard]
    environment:
      # A worker inside a compiler sends no heartbeat, and must not be restarted for that.
      DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: None

  worker:
    <<: *graphmill
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --no-dashboard]
    deploy: {replicas: 2}
    depends_on: [scheduler]

  serve:
    <<: *graphmill
    command:
      [graphmill, serve, graphmill.yaml, --cron, "${CRON:-30 5 * * *}", --scheduler, "tcp://scheduler:8786"]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${UI_LOGIN}
    depends_on:
      prefect: {condition: service_healthy}
      worker: {condition: service_started}

volumes:
  postgres:
