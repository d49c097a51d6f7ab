# Parameter Store, under /NAME/:
#   keys/        the hash of each caller's key, from `make cloud-keys`
#   secrets/     the servers' secrets, from `make cloud-secret`
#   store/       the cluster's Valkey
#   operator/    the key for /metrics and /console
#   dashboards/  Grafana's password
# Terraform never reads them, and writes only through arguments that stay out of the state.

ephemeral "random_password" "operator_key" {
  length  = 48
  special = false
}

resource "aws_ssm_parameter" "operator_key" {
  name             = "/${var.name}/operator/OPERATOR_KEY"
  type             = "SecureString"
  value_wo         = ephemeral.random_password.operator_key.result
  value_wo_version = var.passwords_version
}

ephemeral "random_password" "grafana" {
  length  = 32
  special = false
}

resource "aws_ssm_parameter" "grafana_password" {
  name     = "/${var.name}/dashboards/GRAFANA_PASSWORD"
  type     = "SecureString"
  value_wo = ephemeral.random_password.grafana.result
  # Fixed, because Grafana takes a password only at its first start.
  value_wo_version = 1
}
