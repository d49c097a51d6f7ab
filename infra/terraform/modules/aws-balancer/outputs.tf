output "security_group_id" {
  description = "The security group, which admits nobody yet."
  value       = aws_security_group.this.id
}

output "target_group_arn" {
  description = "The target group, known once it gets traffic and health checks."
  value       = aws_lb_listener.https.default_action[0].target_group_arn
}

output "dns_name" {
  description = "The balancer's own name."
  value       = aws_lb.this.dns_name
}

output "zone_id" {
  description = "The zone of that name, for an alias record."
  value       = aws_lb.this.zone_id
}

output "idle_timeout" {
  description = "The idle timeout in force."
  value       = aws_lb.this.idle_timeout
}
