# One server on SQLite:     docker compose up
# Replicas on PostgreSQL:   POSTGRES_PASSWORD=... docker compose --profile cluster up proxy
# Read the key it made:     docker compose exec everlearn everlearn key   (or: exec replica ...)

x-server: &server
  build: .
  restart: unless-stopped
  stop_grace_period: 30s  # time for the last checkpoint
  cap_drop: [ALL]

x-keys: &keys
  EVERLEARN_API_KEY:
  EVERLEARN_READ_KEY:

services:
  everlearn:
    <<: *server
    environment: *keys
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  postgres:
    profiles: [cluster]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: everlearn
      POSTGRES_PASSWORD:  # it refuses to start without one
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, everlearn]
      interval: 2s
      retries: 30

  replica:
    <<: *server
    profiles: [cluster]
    deploy: {replicas: 3}
    environment:
      <<: *keys
      EVERLEARN_DATABASE: postgresql://everlearn@postgres/everlearn
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres: {condition: service_healthy}

  proxy:
    profiles: [cluster]
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      replica: {condition: service_healthy}

volumes:
  data:
  postgres:
