data "aws_availability_zones" "all" {
  # Not Local Zones.
  filter {
    name   = "opt-in-status"
    values = ["opt-in-not-required"]
  }
}

locals {
  cluster = var.size == "cluster"
  zones   = slice(coalesce(var.zones, sort(data.aws_availability_zones.all.names)), 0, local.cluster ? 2 : 1)

  open_to_acme = !local.cluster && var.open_port_80_for_acme
  openings = concat(
    [for cidr in var.allowed_cidrs : { port = 443, cidr = cidr }],
    [for cidr in(local.open_to_acme ? toset(["0.0.0.0/0"]) : var.allowed_cidrs) : { port = 80, cidr = cidr }],
  )
}

module "network" {
  source  = "../modules/aws-network"
  name    = var.name
  cidr    = var.vpc_cidr
  zones   = local.zones
  private = local.cluster
}

# The only rules that admit an address. Every other one names a security group.
resource "aws_vpc_security_group_ingress_rule" "public" {
  for_each          = { for opening in local.openings : "${opening.port} from ${opening.cidr}" => opening }
  security_group_id = local.cluster ? module.balancer[0].security_group_id : module.identity["all"].security_group_id
  cidr_ipv4         = each.value.cidr
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
}
