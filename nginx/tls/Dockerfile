# The `certificates` container of TLS mode. Built from the repository's root.
ARG DEBIAN_IMAGE=debian:trixie-slim
FROM ${DEBIAN_IMAGE}

# A new volume takes its owner from these folders. 10002 is nginx's user.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates certbot openssl \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10002 --group 10002 --mode 750 /acme /certificates

COPY nginx/tls/certificates.sh /usr/local/bin/certificates
RUN chmod 755 /usr/local/bin/certificates

USER 0:10002
HEALTHCHECK --interval=2s --timeout=5s --start-period=90s \
    CMD ["openssl", "x509", "-noout", "-checkend", "0", "-in", "/certificates/current.pem"]
ENTRYPOINT ["/usr/local/bin/certificates"]
