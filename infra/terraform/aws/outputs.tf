locals {
  url = module.cloud_init[local.vm_role].url
}

output "url" {
  description = "The MCP endpoint of the only server, or of the default one. Each server is also at /NAME/mcp."
  value       = "${local.url}/mcp"
}

output "client_line" {
  description = "Connects Claude Code. The key is not Terraform's to know: `make cloud-keys` makes one."
  value       = "claude mcp add --transport http moorage ${local.url}/mcp --header \"Authorization: Bearer $MOORAGE_KEY\""
}

output "dns_record" {
  description = "The record that the domain needs. With route53_zone_id it is already there."
  value       = "${var.domain} ${local.cluster ? "CNAME ${module.balancer[0].dns_name}" : "A ${aws_eip.vm[0].public_ip}"}"
}

output "release" {
  description = "The release that was last applied."
  value       = var.release
}

output "repository" {
  description = "Where the images go."
  value       = aws_ecr_repository.this.repository_url
}

output "vm_id" {
  description = "The VM with the dashboards, for `aws ssm start-session --target`."
  value       = aws_instance.vm.id
}

output "refresh" {
  description = "Cluster: the request with which `make cloud-up` rolls the nodes. An apply alone does not."
  value       = local.cluster ? jsonencode(module.nodes[0].refresh) : ""
}
