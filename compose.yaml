# nginx in front of the Moorage service. Start it with `make up`, which also creates the first key.
# docs/stack.md describes the settings.

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # These images are built here. A registry's image of the same name would be a stranger's.
  pull_policy: never
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

# A name without a value is taken from the shell, then from .env, and is otherwise left unset.
x-settings-of-every-layer: &settings-of-every-layer
  MOORAGE_CALL_TIMEOUT_SECONDS:
  MOORAGE_MAX_BODY_BYTES:

services:
  service:
    <<: *hardened
    image: moorage-service
    build:
      context: .
      dockerfile: service/Dockerfile
      args: [NODE_IMAGE]
    environment:
      <<: *settings-of-every-layer
      MCP_LOG_LEVEL:
      MOORAGE_AUTH:
      MOORAGE_DRAIN_SECONDS:
      MOORAGE_HEARTBEAT_SECONDS:
      MOORAGE_KEYS:
      MOORAGE_LOG_FORMAT:
      MOORAGE_MAX_BACKLOG_BYTES:
      MOORAGE_MAX_CALLS:
      MOORAGE_MAX_INSTANCES:
      MOORAGE_MAX_RESULT_BYTES:
      MOORAGE_MAX_SESSIONS:
      MOORAGE_MAX_STREAMS:
      MOORAGE_PUBLIC_URL:
      MOORAGE_RECLAIM_SECONDS:
      MOORAGE_REPLAY_BYTES:
      MOORAGE_REPLAY_SECONDS:
      MOORAGE_SESSION_IDLE_SECONDS:
      MOORAGE_START_TIMEOUT_SECONDS:
      MOORAGE_WORKERS:
      WORK_DIR_ALLOW:
      WORK_DIR_DENY:
    volumes:
      - type: bind
        source: ${WORK_DIR:-.}
        target: /workspace
        read_only: true
        bind: {create_host_path: false}
      - state:/var/lib/moorage
      # What `npx` and `uvx` download, and whatever hosted servers keep.
      - home:/home/moorage
    # Docker's default is noexec, but packed programs unpack themselves here.
    tmpfs: ["/tmp:exec,size=512m"]
    # The drain and 30 s more: the parts of a duration add up. The default, 10 s, would cut long calls.
    stop_grace_period: ${MOORAGE_DRAIN_SECONDS:-${MOORAGE_CALL_TIMEOUT_SECONDS:-300}}s30s

  nginx:
    <<: *hardened
    image: moorage-nginx
    build:
      context: .
      dockerfile: nginx/Dockerfile
      args: [DEBIAN_IMAGE]
    environment: *settings-of-every-layer
    ports: ["127.0.0.1:${PORT:-3000}:8080"]
    # Nothing answers here. While the service is down, Docker would otherwise ask outside DNS for its name.
    dns: [127.0.0.1]
    tmpfs: ["/tmp:size=16m"]
    depends_on:
      service: {condition: service_healthy}

volumes:
  home:
  state:
