# cloud-init and systemd, to check user data with; pebble, an ACME server for tests; and a registry to push to.
ARG DEBIAN_IMAGE=debian:trixie-slim
FROM ${DEBIAN_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        'cloud-init=25.1.*' 'docker-registry=2.8.*' 'pebble=2.6.*' python3-jsonschema systemd \
    && rm -rf /var/lib/apt/lists/*

CMD ["sleep", "infinity"]
