# grep -qs POSTGRES_PASSWORD .env || echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" >> .env
# docker compose up --detach --wait
# docker compose exec api lacuna keys
name: lacuna

x-lacuna: &lacuna
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["cache:/cache"]
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
  environment:
    LACUNA_DATABASE_URL: postgresql://lacuna@postgres:5432/lacuna
    LACUNA_REDIS_URL: redis://redis:6379/0
    PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
    # Passed on if they are set.
    LACUNA_READ_KEY:
    LACUNA_API_KEY:
    LACUNA_ADMIN_KEY:
    LACUNA_ROOT_PATH:
    LACUNA_CORS_ORIGINS:
    LACUNA_IMAGE_ORIGINS:
    LACUNA_ENCODER:
    LACUNA_RATING_SCALE:
    LACUNA_KIND_WEIGHTS:
    LACUNA_KEEP_EVENTS_DAYS:
    LACUNA_RETRAIN_EVERY_HOURS:
    LACUNA_RETRAIN_AFTER_ROWS:
    LACUNA_KEEP_VERSIONS:
    LACUNA_LEASE_SECONDS:
    OMP_NUM_THREADS:
    CUDA_VISIBLE_DEVICES:
    HF_TOKEN:
    HF_ENDPOINT:
    HF_HUB_OFFLINE:
    HF_HUB_DOWNLOAD_TIMEOUT:
    HF_HUB_ETAG_TIMEOUT:
    HF_HUB_DISABLE_XET:

x-probing: &probing
  interval: 10s
  timeout: 5s
  start_period: 5m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: lacuna
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *probing
      # Over TCP: while the image sets a new database up, it listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, lacuna]

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""] # it holds nothing that the database does not
    healthcheck:
      <<: *probing
      test: [CMD, redis-cli, ping]

  migrate:
    <<: *lacuna
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  api:
    <<: *lacuna
    command: [serve, --host, 0.0.0.0, --workers, "${API_WORKERS:-2}"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    volumes: ["api:/data", "cache:/cache"]
    healthcheck:
      <<: *probing
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]

  worker: &worker
    <<: *lacuna
    command: [worker]
    healthcheck:
      <<: *probing
      test: [CMD-SHELL, "find $$LACUNA_HOME/worker.alive -mmin -1 | grep -q ."]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: { context: ., args: { DEVICE: cuda } }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  scheduler:
    <<: *lacuna
    command: [scheduler]
    healthcheck:
      <<: *probing
      test: [CMD-SHELL, "find $$LACUNA_HOME/scheduler.alive -mmin -1 | grep -q ."]

volumes:
  postgres:
  api: # generated keys, and the cache of models
  cache: # the text encoder and compiled kernels
