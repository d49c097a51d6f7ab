# shellcheck shell=bash
# Stands in for prom/prometheus, which runs as nobody, gives that user /prometheus, and has wget.
docker build --quiet --network host --tag "$PROMETHEUS_IMAGE" - <<DOCKERFILE
FROM $DEBIAN_IMAGE
RUN apt-get update -qq && apt-get install -qq --no-install-recommends prometheus wget \
    && rm -r /var/lib/apt/lists/* && install --directory --owner nobody /prometheus
USER nobody
WORKDIR /prometheus
ENTRYPOINT ["/usr/bin/prometheus"]
DOCKERFILE
