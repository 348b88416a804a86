# Replaces the database of docker-compose.yml by a Citus coordinator and two workers. See docs/scaling.md.
x-image: &image citusdata/citus:${CITUS_VERSION:-13.2.0}

x-password: &password
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}

x-worker: &worker
  extends: {file: docker-compose.yml, service: database}
  image: *image
  environment: *password

x-replica: &replica
  depends_on:
    distribute: {condition: service_completed_successfully}

services:
  database:
    image: *image
    environment: *password # with which the nodes connect to each other
    volumes:
      - citus-coordinator:/database
    ports:
      - ${CITUS_LISTEN:-127.0.0.1:5432}:5432 # for `agreegate backup` and `agreegate restore`

  worker-1:
    <<: *worker
    volumes:
      - citus-worker-1:/database

  worker-2:
    <<: *worker
    volumes:
      - citus-worker-2:/database

  # This and `distribute` run at every start, and are idempotent.
  add-workers:
    image: *image
    environment: *password
    command:
      - psql
      - --host=database
      - --username=agreegate
      - --set=ON_ERROR_STOP=1
      - --command=SELECT citus_set_coordinator_host('database', 5432)
      - --command=SELECT citus_add_node('worker-1', 5432)
      - --command=SELECT citus_add_node('worker-2', 5432)
    depends_on:
      database: {condition: service_healthy}
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}

  distribute:
    extends: {file: docker-compose.yml, service: replica-1}
    command: [agreegate, distribute]
    healthcheck: {disable: true}
    restart: "no"
    depends_on:
      add-workers: {condition: service_completed_successfully}

  replica-1: *replica
  replica-2: *replica

volumes:
  citus-coordinator:
  citus-worker-1:
  citus-worker-2:
