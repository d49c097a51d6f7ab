ARG BOOTSTRAP

# Stands in for debian:trixie-slim.
FROM ${BOOTSTRAP} AS debian
# The machine's own trust, kept where installing ca-certificates does not overwrite it.
COPY ca-certificates.crt /etc/ci-ca.crt
ENV PIP_CERT=/etc/ci-ca.crt SSL_CERT_FILE=/etc/ci-ca.crt NODE_EXTRA_CA_CERTS=/etc/ci-ca.crt
RUN printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d

# Stands in for node:24-trixie-slim, which has its programs and npm's prefix in /usr/local.
FROM debian AS node
COPY node /opt/node
RUN ln -s /opt/node/bin/node /opt/node/bin/npm /opt/node/bin/npx /usr/local/bin \
    && echo prefix=/usr/local >/opt/node/lib/node_modules/npm/npmrc \
    && useradd --uid 1000 --create-home node

# Stands in for valkey/valkey, which gives /data to user 999.
FROM debian AS valkey
COPY valkey /opt/valkey
RUN ln -s /opt/valkey/bin/valkey-server /opt/valkey/bin/valkey-cli /usr/local/bin \
    && install --directory --owner 999 --group 999 /data
WORKDIR /data
