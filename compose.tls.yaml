# Added when TLS is `acme` or `files`. docs/tls.md describes the settings.

x-public-url: &public-url
  MOORAGE_PUBLIC_URL: ${MOORAGE_PUBLIC_URL:?TLS needs the address that clients use, such as https://mcp.example.com}

services:
  nginx:
    entrypoint: [/etc/nginx/tls/nginx.sh]
    environment: *public-url
    ports:
      - "${TLS_ADDRESS:-0.0.0.0}:${HTTP_PORT:-80}:8081"
      - "${TLS_ADDRESS:-0.0.0.0}:${HTTPS_PORT:-443}:8443"
    volumes: ["certificates:/certificates:ro"]

  certificates:
    image: ${CERTIFICATES_IMAGE:-moorage-certificates}
    pull_policy: never
    build:
      context: .
      dockerfile: nginx/tls/Dockerfile
      args: [DEBIAN_IMAGE]
    environment:
      <<: *public-url
      ACME_CHECK_SECONDS:
      ACME_EMAIL:
      ACME_SERVER:
      TLS:
    volumes:
      - acme:/acme
      - certificates:/certificates
      - type: bind
        source: ${TLS_FOLDER:-/dev/null}
        target: /given
        read_only: true
        bind: {create_host_path: false}
    # The authority's first request comes through nginx.
    depends_on:
      nginx: {condition: service_healthy}
    read_only: true
    tmpfs: ["/tmp:size=16m"]
    cap_drop: [ALL]
    # To read a private key that only its owner may, or else to give up root.
    cap_add: [DAC_OVERRIDE, SETGID, SETUID]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "5"}

volumes:
  # The account's key, which nginx has no need of.
  acme:
  certificates:
