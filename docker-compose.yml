# Unless WOODLOT_API_KEY is set, Woodlot makes a key: docker compose exec api cat /data/api-key

x-woodlot: &woodlot
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # Longer than requests get to finish.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    WOODLOT_API_KEY: ${WOODLOT_API_KEY:-}
    WOODLOT_DATABASE_URL: postgresql://woodlot@/woodlot?host=/run/postgresql
  volumes:
    - data:/data
    - socket:/run/postgresql

services:
  api:
    <<: *woodlot
    command: [woodlot, serve, --host, 0.0.0.0, --no-worker]
    ports:
      - "127.0.0.1:8000:8000"

  worker:
    <<: *woodlot
    command: [woodlot, worker]
    healthcheck:
      disable: true # The image's check asks the API.

  # It has no network and so needs no password: only a container that mounts its socket can reach it.
  postgres:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    command: [postgres, -c, listen_addresses=127.0.0.1]
    environment:
      POSTGRES_USER: woodlot
      POSTGRES_HOST_AUTH_METHOD: trust
    healthcheck:
      # Over TCP, because the server that sets up a new database answers on the socket too.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, woodlot]
      interval: 5s
      start_period: 60s
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/run/postgresql

volumes:
  data:
  database:
  socket:
