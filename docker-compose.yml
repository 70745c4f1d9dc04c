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
    WOODLOT_DASK_SCHEDULER: ${WOODLOT_DASK_SCHEDULER:-}
    WOODLOT_DATABASE_URL: postgresql://woodlot@/woodlot?host=/run/postgresql
  volumes:
    - data:/data
    - socket:/run/postgresql

x-dask: &dask
  build: .
  profiles: [cluster]
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [cluster]
  healthcheck:
    disable: true

services:
  api:
    <<: *woodlot
    command: [woodlot, serve, --host, 0.0.0.0, --no-worker]
    ports:
      - "127.0.0.1:8000:8000"

  worker:
    <<: *woodlot
    command: [woodlot, worker]
    networks: [default, cluster]
    healthcheck:
      disable: true # The image's check asks the API.

  # WOODLOT_DASK_SCHEDULER=tcp://dask-scheduler:8786 docker compose --profile cluster up
  # Never publish its port: whoever reaches it can run any code on the workers.
  dask-scheduler:
    <<: *dask
    command: [dask, scheduler, --no-dashboard]

  dask-worker:
    <<: *dask
    command: [dask, worker, "tcp://dask-scheduler:8786", --nworkers, "1", --no-dashboard]
    scale: 2
    depends_on:
      api:
        condition: service_healthy # It makes the folder below.
    volumes:
      - type: volume # Only the objects, since /data also holds the key.
        source: data
        target: /data/objects
        read_only: true
        volume:
          subpath: objects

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

networks:
  cluster:
    internal: true

volumes:
  data:
  database:
  socket:
