# Compose's files and nginx's configuration are not here. They come with the release's images, so that a rollback
# restores them too, and the dashboards alone would overflow user data.

locals {
  home   = "/opt/moorage"
  units  = "/etc/systemd/system"
  leaves = var.scripts.leaving != null

  programs = merge(
    { for name in ["prepare", "vm"] : "${local.home}/${name}" => file("${path.module}/files/${name}.sh") },
    {
      for name, script in var.scripts : "${local.home}/scripts/${name}" => "#!/bin/bash\nset -euo pipefail\n${script}\n"
      if script != null
    },
  )

  texts = merge(
    {
      "${local.home}/settings.sh" = join("", [
        for name, value in local.environment : "export ${name}='${replace(value, "'", "'\\''")}'\n"
      ])
      "${local.home}/compose.override.yaml" = yamlencode({ services = local.override[var.role] })

      "${local.units}/moorage.service"         = templatefile("${path.module}/files/moorage.service", local.timeouts)
      "${local.units}/moorage-refresh.service" = file("${path.module}/files/moorage-refresh.service")
      "${local.units}/moorage-refresh.timer"   = file("${path.module}/files/moorage-refresh.timer")

      # By default a container's log grows until the disk is full.
      "/etc/docker/daemon.json" = jsonencode({
        log-driver = "json-file"
        log-opts   = { max-size = "10m", max-file = "5" }
      })
      "/etc/systemd/journald.conf.d/moorage.conf" = "[Journal]\nSystemMaxUse=500M\n"
    },
    local.leaves ? { "${local.units}/moorage-leave.service" = file("${path.module}/files/moorage-leave.service") } : {},
    var.config != null && var.role != "operations" ? { "${local.home}/config/servers.json" = var.config } : {},
    var.role == "operations" ? { "${local.home}/nodes.yml" = file("${path.module}/files/nodes.yml") } : {},
    var.role == "node" ? {
      "${local.home}/balancer.conf" = templatefile("${path.module}/files/balancer.conf", local.timeouts)
    } : {},
  )

  user_data = "#cloud-config\n${yamlencode({
    write_files = concat(
      [for path, content in local.programs : { path = path, content = content, permissions = "0755" }],
      [for path, content in local.texts : { path = path, content = content, permissions = "0644" }],
    )
    # cloud-init would go on after a failure, and start the stack without its disk.
    runcmd = [join(" ", concat(
      ["${local.home}/prepare && systemctl enable --now --no-block moorage.service moorage-refresh.timer"],
      local.leaves ? ["moorage-leave.service"] : [],
    ))]
  })}"
}
