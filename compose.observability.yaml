# Prometheus, Grafana and Jaeger. scripts/compose.sh adds this file unless DASHBOARDS=off.
# docs/observability.md describes it. Nothing here depends on the service, so a machine can run these three alone.

# As in compose.yaml. An anchor does not reach across files.
x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "5"}

services:
  service:
    environment:
      # A collector of the operator's own comes first, by either variable.
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: ${OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:-${OTEL_EXPORTER_OTLP_ENDPOINT:-http://jaeger:4318}/v1/traces}

  prometheus:
    <<: *hardened
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      # By default only the age is bounded.
      - --storage.tsdb.retention.size=2GB
      - --storage.tsdb.retention.time=15d
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    # Nothing answers here. While the service is down, outside DNS could otherwise say who gets the operator key.
    dns: [127.0.0.1]
    secrets: [operator-key]
    volumes:
      - ./infra/observability/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 120s

  grafana:
    <<: *hardened
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.3.3}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
      # By default each of these has Grafana, or its page, call an outside host.
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3001}:3000"]
    secrets: [grafana-password]
    tmpfs: ["/tmp:size=64m"]
    volumes:
      - ./infra/observability/grafana/datasources.yml:/etc/grafana/provisioning/datasources/moorage.yml:ro
      - ./infra/observability/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/moorage.yml:ro
      - ./infra/observability/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 180s

  # With no configuration it takes OTLP on 4318, and keeps the last 100,000 traces in memory.
  jaeger:
    <<: *hardened
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.15.0}
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    tmpfs: ["/tmp:size=16m"]

secrets:
  grafana-password: {file: .moorage/grafana.password}
  operator-key: {file: .moorage/operator.key}

volumes:
  grafana:
  prometheus:
