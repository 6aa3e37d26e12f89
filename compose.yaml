# Memobase with a separate PostgreSQL. Put POSTGRES_PASSWORD and any settings in .env, then `docker compose up`.
name: memobase

x-memobase: &memobase
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgresql://memobase@database/memobase
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
  depends_on:
    database:
      condition: service_healthy

services:
  web:
    <<: *memobase
    command: [serve, --only, web, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8019:8019

  worker:
    <<: *memobase
    command: [serve, --only, worker]
    healthcheck:
      disable: true

  database:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 256mb
    # Statements and error details would put conversations in the log.
    command: [postgres, --max_connections=200, --jit=off, --log_min_error_statement=panic, --log_error_verbosity=terse]
    environment:
      POSTGRES_USER: memobase
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=memobase]
      interval: 2s
      retries: 30

volumes:
  database:
