# nginx in front of the Moorage service, on Valkey. Start it with `make up`, which also generates the secrets.
# docs/stack.md describes the settings.

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

# A name without a value is taken from the shell, then from .env, and is otherwise left unset.
x-settings-of-every-layer: &settings-of-every-layer
  MOORAGE_CALL_TIMEOUT_SECONDS:
  MOORAGE_MAX_BODY_BYTES:
  MOORAGE_PUBLIC_URL:
  MOORAGE_TRUSTED_PROXIES:

# Not required, so that `make down` and `make build` work before the first `make up`.
x-store-password: &store-password [{path: .moorage/store.env, required: false}]

services:
  service:
    <<: *hardened
    image: moorage-service
    # It is built here. A registry's image of the same name would be a stranger's.
    pull_policy: never
    build:
      context: .
      dockerfile: service/Dockerfile
      args: [NODE_IMAGE]
    scale: ${REPLICAS:-1}
    env_file: *store-password
    environment:
      <<: *settings-of-every-layer
      EDGE_ALIAS: behind-nginx
      MCP_LOG_LEVEL:
      MOORAGE_ALLOWED_IPS:
      MOORAGE_ALLOWED_ORIGINS:
      MOORAGE_AUDIT:
      MOORAGE_AUTH:
      MOORAGE_DRAIN_SECONDS:
      MOORAGE_HEARTBEAT_SECONDS:
      MOORAGE_KEYS:
      MOORAGE_LOG_FORMAT:
      MOORAGE_LOG_PAYLOADS:
      MOORAGE_MAX_BACKLOG_BYTES:
      MOORAGE_MAX_CALLER_CALLS:
      MOORAGE_MAX_CALLER_RATE:
      MOORAGE_MAX_CALLER_SESSIONS:
      MOORAGE_MAX_CALLER_STREAMS:
      MOORAGE_MAX_CALLS:
      MOORAGE_MAX_INSTANCES:
      MOORAGE_MAX_JSON_DEPTH:
      MOORAGE_MAX_RESULT_BYTES:
      MOORAGE_MAX_SESSIONS:
      MOORAGE_MAX_STREAMS:
      MOORAGE_OAUTH_AUDIENCE:
      MOORAGE_OAUTH_ISSUER:
      MOORAGE_OAUTH_JWKS_URL:
      MOORAGE_OAUTH_SCOPES:
      MOORAGE_OPERATORS:
      MOORAGE_RECLAIM_SECONDS:
      MOORAGE_REPLAY_BYTES:
      MOORAGE_REPLAY_SECONDS:
      MOORAGE_SECRET:
      MOORAGE_SESSION_IDLE_SECONDS:
      MOORAGE_START_TIMEOUT_SECONDS:
      MOORAGE_STORE_URL:
      MOORAGE_TRACES_PER_SECOND:
      MOORAGE_UPLOAD_SECONDS:
      MOORAGE_WORKERS:
      OTEL_BSP_SCHEDULE_DELAY:
      OTEL_EXPORTER_OTLP_CERTIFICATE:
      OTEL_EXPORTER_OTLP_COMPRESSION:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      OTEL_EXPORTER_OTLP_HEADERS:
      OTEL_EXPORTER_OTLP_METRICS_ENDPOINT:
      OTEL_EXPORTER_OTLP_METRICS_HEADERS:
      OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE:
      OTEL_EXPORTER_OTLP_PROTOCOL:
      OTEL_EXPORTER_OTLP_TIMEOUT:
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:
      OTEL_EXPORTER_OTLP_TRACES_HEADERS:
      OTEL_METRICS_EXPORTER:
      OTEL_METRIC_EXPORT_INTERVAL:
      OTEL_PROPAGATORS:
      OTEL_RESOURCE_ATTRIBUTES:
      OTEL_SDK_DISABLED:
      OTEL_SERVICE_NAME:
      OTEL_TRACES_EXPORTER:
      OTEL_TRACES_SAMPLER:
      OTEL_TRACES_SAMPLER_ARG:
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
    networks:
      default:
      edge: {aliases: [behind-nginx]}
    depends_on:
      valkey: {condition: service_healthy}

  valkey:
    <<: *hardened
    image: ${VALKEY_IMAGE:-valkey/valkey:9.1.0}
    # The image's own user. Its entrypoint would start as root.
    user: "999:999"
    env_file: *store-password
    # The password goes on stdin, because any user of the machine can read a command's arguments.
    entrypoint:
      - sh
      - -c
      - |
        exec valkey-server - <<CONF
        requirepass $${STORE_PASSWORD:?is missing. Start the stack with make up}
        dir /data
        appendonly yes
        save ""
        CONF
    volumes: ["store:/data"]
    healthcheck:
      test: REDISCLI_AUTH=$$STORE_PASSWORD valkey-cli ping | grep -qx PONG
      interval: 1s
      timeout: 5s
      start_period: 60s

  nginx:
    <<: *hardened
    image: ${NGINX_IMAGE:-moorage-nginx}
    # `make up` pulls an image that NGINX_IMAGE names.
    pull_policy: never
    build:
      context: .
      dockerfile: nginx/Dockerfile
      args: [DEBIAN_IMAGE]
    environment: *settings-of-every-layer
    ports: ["127.0.0.1:${PORT:-3000}:8080"]
    # Nothing answers here. While the service is down, Docker would otherwise ask outside DNS for its name.
    dns: [127.0.0.1]
    tmpfs: ["/tmp:size=16m"]
    networks: [default, edge]
    depends_on:
      service: {condition: service_healthy}

networks:
  # The service believes X-Forwarded-For from the containers on this network, so attach nothing else to it.
  edge: {internal: true}

volumes:
  home:
  state:
  store:
