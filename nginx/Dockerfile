# Built from the repository's root.
ARG DEBIAN_IMAGE=debian:trixie-slim
FROM ${DEBIAN_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends curl nginx \
    && rm -rf /var/lib/apt/lists/* /etc/nginx \
    && useradd --uid 10002 --no-create-home --shell /usr/sbin/nologin edge

COPY nginx/*.conf nginx/*.sh /etc/nginx/
COPY nginx/tls/*.conf nginx/tls/nginx.sh /etc/nginx/tls/
COPY service/moorage/__init__.py /tmp/package.py
# The modes are set here because a checkout's depend on its owner's umask.
RUN sed -n 's/^__version__ = "\(.*\)".*/\1/p' /tmp/package.py | grep . >/etc/nginx/version \
    && rm /tmp/package.py \
    && chmod 644 /etc/nginx/*.conf /etc/nginx/tls/*.conf \
    && chmod 755 /etc/nginx/*.sh /etc/nginx/tls /etc/nginx/tls/*.sh

USER 10002:10002
EXPOSE 8080
# Lets the requests in flight finish. TERM would cut them.
STOPSIGNAL SIGQUIT
# Through the proxy, so that healthy means that a client reaches the service.
HEALTHCHECK --interval=2s --timeout=5s --start-period=15s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:8080/health"]
ENTRYPOINT ["/etc/nginx/entrypoint.sh"]
