module "balancer" {
  source                 = "../modules/aws-balancer"
  count                  = local.cluster ? 1 : 0
  name                   = var.name
  vpc_id                 = module.network.vpc_id
  subnet_ids             = module.network.public_subnet_ids
  certificate_arn        = coalesce(var.certificate_arn, one(aws_acm_certificate_validation.this[*].certificate_arn))
  node_security_group_id = module.identity["node"].security_group_id
  node_port              = module.cloud_init["node"].ports.node
  timeout_seconds        = module.cloud_init["node"].timeouts.balancer
}

module "store" {
  source                 = "../modules/aws-store"
  count                  = local.cluster && var.store_node_type != null ? 1 : 0
  name                   = var.name
  vpc_id                 = module.network.vpc_id
  subnet_ids             = module.network.private_subnet_ids
  node_security_group_id = module.identity["node"].security_group_id
  node_type              = var.store_node_type
  parameter_folder       = "/${var.name}/store"
  password_version       = var.passwords_version
}

module "nodes" {
  source            = "../modules/aws-nodes"
  count             = local.cluster ? 1 : 0
  name              = var.name
  size              = var.nodes
  subnet_ids        = module.network.private_subnet_ids
  target_group_arn  = module.balancer[0].target_group_arn
  security_group_id = module.identity["node"].security_group_id
  instance_profile  = module.identity["node"].instance_profile
  machine           = { ami = local.ami, type = var.instance_type, disk_gb = var.disk_gb.root }
  user_data_base64  = module.cloud_init["node"].user_data_base64
  leaving           = { hook = local.leaving_hook, seconds = module.cloud_init["node"].timeouts.leaving }

  # A node reads where the store is only when it starts.
  depends_on = [module.store]
}

resource "aws_vpc_security_group_ingress_rule" "between_vms" {
  for_each = local.cluster ? {
    metrics   = { from = "operations", to = "node", port = "node" }
    readiness = { from = "node", to = "node", port = "node" }
    traces    = { from = "node", to = "operations", port = "traces" }
  } : {}
  description                  = each.key
  security_group_id            = module.identity[each.value.to].security_group_id
  referenced_security_group_id = module.identity[each.value.from].security_group_id
  ip_protocol                  = "tcp"
  from_port                    = module.cloud_init[each.value.to].ports[each.value.port]
  to_port                      = module.cloud_init[each.value.to].ports[each.value.port]
}
