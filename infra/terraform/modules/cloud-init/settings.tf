# The environment in which the VM runs Compose.

locals {
  url = "https://${var.domain}${var.listen.https == 443 ? "" : ":${var.listen.https}"}"

  traces = var.role == "node" && var.operations_address != null ? {
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT = "http://${var.operations_address}:${var.listen.traces}/v1/traces"
  } : {}
  service_settings = merge(local.traces, var.settings)

  environment = merge(
    var.role == "node" ? { MOORAGE_TRUSTED_PROXIES = join(",", var.balancer_cidrs) } : {},
    local.service_settings,
    { all = {}, node = { DASHBOARDS = "off" }, operations = { DASHBOARDS = "on" } }[var.role],
    {
      MOORAGE_CALL_TIMEOUT_SECONDS = local.timeouts.call
      MOORAGE_PUBLIC_URL           = local.url
      TLS                          = var.role == "all" ? var.tls : "off"
      TLS_ADDRESS                  = var.listen.address
      HTTP_PORT                    = var.listen.http
      HTTPS_PORT                   = var.listen.https

      VM_ROLE             = var.role
      VM_IMAGES           = "${var.repository}:${var.release}"
      VM_DATA_DEVICE      = var.data_device == null ? "" : var.data_device
      VM_NODE_PORT        = var.listen.node
      VM_SERVICE_SETTINGS = join(" ", setsubtract(keys(local.service_settings), ["PORT", "WORK_DIR"]))
      VM_WORKSPACE_URL    = try(var.workspace.url, "")
      VM_WORKSPACE_REF    = try(var.workspace.ref, "")
    },
  )

  # Only the services of the files that this role loads may be named.
  override = {
    all = { service = { env_file = ["../variables"] } }
    node = {
      service = { env_file = ["../variables"] }
      nginx = {
        ports   = ["${var.listen.address}:${var.listen.node}:8080"]
        volumes = ["../balancer.conf:/etc/nginx/server.d/balancer.conf:ro"]
      }
    }
    operations = { jaeger = { ports = ["${var.listen.address}:${var.listen.traces}:4318"] } }
  }
}
