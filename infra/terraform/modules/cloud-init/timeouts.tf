# Each layer outlasts the one inside it, so that a slow call ends with Moorage's own error, which can name the tool.
#
# The stack derives the inner layers from MOORAGE_CALL_TIMEOUT_SECONDS by itself: the drain is as long as a call,
# gunicorn waits 20 s more, and nginx and Docker 30 s more.

locals {
  timeouts = {
    call = var.call_timeout_seconds
    # A balancer's idle timeout and its deregistration delay.
    balancer = var.call_timeout_seconds + 60
    # If nginx closed an idle connection first, the balancer could be sending a request down it.
    nginx_keepalive = var.call_timeout_seconds + 90
    # Docker's wait for the service, and then for the other containers.
    systemd_stop = var.call_timeout_seconds + 90
    # How long a provider should wait for a leaving VM, which takes a moment to notice.
    leaving = var.call_timeout_seconds + 150
  }
}
