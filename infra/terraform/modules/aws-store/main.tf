# The password is made anew in each run and never stored, so the user and the parameter must get it in the same one.
ephemeral "random_password" "this" {
  length  = 48
  special = false
}

# A user rather than the group's auth_token, which would be kept in the state.
resource "aws_elasticache_user" "this" {
  user_id              = var.name
  user_name            = "moorage"
  engine               = "valkey"
  access_string        = "on ~* &* +@all -@admin"
  passwords_wo         = ephemeral.random_password.this.result
  passwords_wo_version = var.password_version

  # A change often takes about the default 5 minutes, and giving up would leave the parameter without the password.
  timeouts {
    create = "30m"
    update = "30m"
    delete = "30m"
  }
}

# Valkey's default user is switched off in a group that does not list it.
resource "aws_elasticache_user_group" "this" {
  user_group_id = var.name
  engine        = "valkey"
  user_ids      = [aws_elasticache_user.this.user_id]
}

resource "aws_elasticache_subnet_group" "this" {
  name       = var.name
  subnet_ids = var.subnet_ids
}

resource "aws_security_group" "this" {
  name_prefix = "${var.name}-store-"
  description = "${var.name}-store"
  vpc_id      = var.vpc_id
}

resource "aws_vpc_security_group_ingress_rule" "from_nodes" {
  security_group_id            = aws_security_group.this.id
  referenced_security_group_id = var.node_security_group_id
  ip_protocol                  = "tcp"
  from_port                    = 6379
  to_port                      = 6379
}

resource "aws_elasticache_replication_group" "this" {
  replication_group_id = var.name
  description          = "Moorage's sessions and ownership"
  engine               = "valkey"
  engine_version       = "8.1"
  node_type            = var.node_type
  subnet_group_name    = aws_elasticache_subnet_group.this.name
  security_group_ids   = [aws_security_group.this.id]
  user_group_ids       = [aws_elasticache_user_group.this.user_group_id]

  # One primary and a replica in the other zone. Moorage does not speak cluster mode.
  num_cache_clusters         = 2
  automatic_failover_enabled = true
  multi_az_enabled           = true

  at_rest_encryption_enabled = true
  transit_encryption_enabled = true
}

# Apart from the host, so that it is written seconds after the user, and survives the group's replacement or failure.
resource "aws_ssm_parameter" "password" {
  name             = "${var.parameter_folder}/STORE_PASSWORD"
  type             = "SecureString"
  value_wo         = ephemeral.random_password.this.result
  value_wo_version = aws_elasticache_user.this.passwords_wo_version
}

resource "aws_ssm_parameter" "host" {
  name           = "${var.parameter_folder}/STORE_HOST"
  type           = "String"
  insecure_value = aws_elasticache_replication_group.this.primary_endpoint_address
}
