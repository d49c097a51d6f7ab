# cloud-init and systemd, to check user data with, and pebble, an ACME server for tests.
ARG DEBIAN_IMAGE=debian:trixie-slim
FROM ${DEBIAN_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        'cloud-init=25.1.*' 'pebble=2.6.*' python3-jsonschema systemd \
    && rm -rf /var/lib/apt/lists/*

CMD ["sleep", "infinity"]
