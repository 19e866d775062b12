# A cluster on one Docker host, which workers on other machines can join: see docs/cluster.md.
# No secret has a default. `make cluster-secrets` writes them to .env and secrets/.
name: purrallel

x-purrallel: &purrallel
  image: purrallel:0.2
  pull_policy: never # board-1 builds it.
  init: true
  restart: unless-stopped

x-temporal-client: &temporal-client
  TEMPORAL_ADDRESS: ${TEMPORAL_ADDRESS:-temporal:7233}
  TEMPORAL_NAMESPACE: ${TEMPORAL_NAMESPACE:-default}
  TEMPORAL_API_KEY:

x-worker-environment: &worker-environment
  <<: *temporal-client
  PURRALLEL_URL: https://board-1:7877,https://board-2:7877
  PURRALLEL_CA_CERT: /run/secrets/cert.pem

x-worker: &worker
  <<: *purrallel
  depends_on:
    board-1: { condition: service_healthy }
  secrets: [cert.pem]
  stop_grace_period: 61m # It drains for an hour.
  # bubblewrap makes user namespaces and mounts a /proc, which Docker's defaults forbid.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  healthcheck:
    test: [CMD-SHELL, 'test -n "$$(find "$$PURRALLEL_HOME/alive-$$(hostname)" -mmin -2)"']
    interval: 30s
    start_period: 30s

x-probing: &probing
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 60s

services:
  postgres:
    image: postgres:18.4
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make cluster-secrets}
      BOARD_PASSWORD: ${BOARD_PASSWORD:?run make cluster-secrets}
      LINK_PASSWORD: ${LINK_PASSWORD:?run make cluster-secrets}
      TEMPORAL_PASSWORD: ${TEMPORAL_PASSWORD:?run make cluster-secrets}
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *probing
      test: [CMD, pg_isready, --host, 127.0.0.1]

  temporal-schema:
    image: temporalio/admin-tools:1.31.2
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: ${TEMPORAL_PASSWORD:?run make cluster-secrets}
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        for part in temporal:temporal visibility:temporal_visibility; do
          set -- temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db "$${part#*:}"
          schema=/etc/temporal/schema/postgresql/v12/$${part%:*}/versioned
          "$$@" update-schema -d "$$schema" || { "$$@" setup-schema -v 0.0; "$$@" update-schema -d "$$schema"; }
        done

  temporal:
    image: temporalio/server:1.31.2
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_PASSWORD:?run make cluster-secrets}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tuning.yaml
    configs:
      - { source: temporal-tuning, target: /etc/temporal/tuning.yaml }
    ports: ["${BIND:-127.0.0.1}:7233:7233"]
    healthcheck:
      <<: *probing
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    image: temporalio/admin-tools:1.31.2
    restart: on-failure:10
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        temporal operator namespace describe --namespace default ||
          temporal operator namespace create --namespace default --retention 168h

  temporal-ui:
    image: temporalio/ui:2.52.1
    restart: unless-stopped
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"] # It has no login.
    healthcheck:
      <<: *probing
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  board-2: &board
    <<: *purrallel
    command: [serve, board]
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    environment: &board-environment
      <<: *temporal-client
      PURRALLEL_BOARD_DATABASE: ${BOARD_DATABASE:-postgresql://furrboard:${BOARD_PASSWORD}@postgres/furrboard}
      PURRALLEL_BOARD_STORE: ${STORE:-/store}
      PURRALLEL_BOARD_SECRET: ${BOARD_SECRET:?run make cluster-secrets}
      PURRALLEL_BOARD_OWNER_TOKEN: ${OWNER_TOKEN:?run make cluster-secrets}
      PURRALLEL_BOARD_PROPOSER_TOKEN: ${PROPOSER_TOKEN:?run make cluster-secrets}
      PURRALLEL_BOARD_VALIDATOR_TOKEN: ${VALIDATOR_TOKEN:?run make cluster-secrets}
      PURRALLEL_BOARD_PROMOTER_TOKEN: ${PROMOTER_TOKEN:?run make cluster-secrets}
      PURRALLEL_BOARD_LINK_SECRET: ${LINK_SECRET:?run make cluster-secrets}
      PURRALLEL_BOARD_LINK_URLS: wss://${HOST:-localhost}:7879,wss://link:7879
      PURRALLEL_BOARD_LISTEN: 0.0.0.0:7877
      PURRALLEL_BOARD_TLS_CERT: /run/secrets/cert.pem
      PURRALLEL_BOARD_TLS_KEY: /run/secrets/key.pem
      PURRALLEL_BOARD_TEMPORAL_UI: http://localhost:8233
      PURRALLEL_CONSOLE_URL: https://${HOST:-localhost}:7878
      AWS_ENDPOINT:
      AWS_REGION:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
    secrets: [cert.pem, key.pem]
    volumes: ["store:/store"]
    ports: ["${BIND:-127.0.0.1}:7878:7877"]
    healthcheck:
      <<: *probing
      test: [CMD, curl, --fail, --cacert, /run/secrets/cert.pem, "https://localhost:7877/health"]

  board-1:
    <<: *board
    build: .
    pull_policy: build
    environment:
      <<: *board-environment
      PURRALLEL_CONSOLE_URL: https://${HOST:-localhost}:7877
    ports: ["${BIND:-127.0.0.1}:7877:7877"]

  link:
    <<: *purrallel
    command: [serve, link]
    depends_on:
      board-1: { condition: service_healthy }
    environment:
      PURRALLEL_LINK_DATABASE: ${LINK_DATABASE:-postgresql://purrlink:${LINK_PASSWORD}@postgres/purrlink}
      PURRALLEL_LINK_BOARD: https://board-1:7877,https://board-2:7877
      PURRALLEL_LINK_SECRET: ${LINK_SECRET:?run make cluster-secrets}
      PURRALLEL_LINK_LISTEN: 0.0.0.0:7879
      PURRALLEL_LINK_TLS_CERT: /run/secrets/cert.pem
      PURRALLEL_LINK_TLS_KEY: /run/secrets/key.pem
      PURRALLEL_CA_CERT: /run/secrets/cert.pem
    secrets: [cert.pem, key.pem]
    ports: ["${BIND:-127.0.0.1}:7879:7879"]
    healthcheck:
      <<: *probing
      test: [CMD, curl, --fail, --cacert, /run/secrets/cert.pem, "https://localhost:7879/health"]

  proposer:
    <<: *worker
    command: [worker, --role, proposer]
    environment:
      <<: *worker-environment
      PURRALLEL_TOKEN: ${PROPOSER_TOKEN:?run make cluster-secrets}
    volumes: ["proposer:/var/lib/purrallel"]

  validator:
    <<: *worker
    command: [worker, --role, validator]
    environment:
      <<: *worker-environment
      PURRALLEL_TOKEN: ${VALIDATOR_TOKEN:?run make cluster-secrets}
    volumes: ["validator:/var/lib/purrallel"]

  promoter:
    <<: *worker
    command: [worker, --role, promoter]
    environment:
      <<: *worker-environment
      PURRALLEL_TOKEN: ${PROMOTER_TOKEN:?run make cluster-secrets}
    volumes:
      - promoter:/var/lib/purrallel
      - ./secrets/promoter:/home/purrallel:ro # Its .ssh or .gitconfig. No other service can push.

configs:
  databases:
    content: |
      \getenv board BOARD_PASSWORD
      \getenv link LINK_PASSWORD
      \getenv temporal TEMPORAL_PASSWORD
      CREATE USER furrboard PASSWORD :'board';
      CREATE USER purrlink PASSWORD :'link';
      CREATE USER temporal PASSWORD :'temporal';
      CREATE DATABASE furrboard OWNER furrboard;
      CREATE DATABASE purrlink OWNER purrlink;
      CREATE DATABASE temporal OWNER temporal;
      CREATE DATABASE temporal_visibility OWNER temporal;
      REVOKE ALL ON DATABASE furrboard, purrlink, temporal, temporal_visibility FROM PUBLIC;
  temporal-tuning:
    content: |
      history.transferProcessorMaxPollRPS: [{ value: 1000 }]
      matching.longPollExpirationInterval: [{ value: 5s }]

secrets:
  cert.pem: { file: ./secrets/cert.pem }
  key.pem: { file: ./secrets/key.pem }

volumes:
  postgres:
  store:
  # A role's replicas share a home, so that any of them can save a dead one's partial work.
  proposer:
  validator:
  promoter:
