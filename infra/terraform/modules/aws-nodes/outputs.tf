output "leaving_seconds" {
  description = "How long a leaving node is waited for."
  value       = aws_autoscaling_lifecycle_hook.drain.heartbeat_timeout
}
