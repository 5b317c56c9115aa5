# Ray, MLflow on PostgreSQL, and an S3-compatible store, on one machine:
#
#   infra/make-env.sh
#   docker compose --file infra/compose.yaml up --build --detach --scale worker=4
#
# Ports are published on loopback only. MLflow asks for no password: reach it through an SSH tunnel.
name: optscout

x-image: &image
  image: optscout
  pull_policy: never
  init: true
  restart: unless-stopped

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run infra/make-env.sh}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run infra/make-env.sh}

x-store-client: &store-client
  <<: *store-keys
  AWS_ENDPOINT_URL: http://store:8333
  AWS_DEFAULT_REGION: us-east-1

services:
  head:
    <<: *image
    build:
      context: ..
      dockerfile: infra/Dockerfile
    # The head only coordinates.
    command: ray start --block --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    environment:
      <<: *store-client
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run infra/make-env.sh}
      MLFLOW_TRACKING_URI: http://mlflow:5000
    ports: ["127.0.0.1:8265:8265"]
    shm_size: 2g
    healthcheck:
      test: [CMD, ray, health-check, --address=localhost:6379]
      start_period: 60s
    depends_on:
      mlflow: {condition: service_healthy}

  # Workers get their work and send their results through Ray, so they hold no other credential.
  worker:
    <<: *image
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2}
    environment:
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run infra/make-env.sh}
    shm_size: 2g
    depends_on:
      head: {condition: service_healthy}

  mlflow:
    <<: *image
    command: mlflow server --host=0.0.0.0 --port=5000 --workers=2
    environment:
      <<: *store-client
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://mlflow@postgres/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?run infra/make-env.sh}
      MLFLOW_ARTIFACTS_DESTINATION: s3://optscout/mlflow
      # Any other name gets 403, although /health answers.
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:*,127.0.0.1:*
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:5000/health')"]
      start_period: 120s
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run infra/make-env.sh}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=localhost, --username=mlflow]
      start_period: 60s

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway checks credentials, so the other parts stay on the container's loopback.
    command: server -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      <<: *store-keys
      WEED_JWT_FILER_SIGNING_KEY: ${STORE_SIGNING_KEY:?run infra/make-env.sh}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["store:/data"]

  bucket:
    <<: *image
    restart: on-failure # Until the store is up.
    command:
      - python
      - -c
      - |
        from pyarrow import fs
        store, bucket = fs.FileSystem.from_uri("s3://optscout?allow_bucket_creation=true")
        store.create_dir(bucket)
    environment: *store-client
    depends_on: [store]

volumes:
  postgres:
  store:
