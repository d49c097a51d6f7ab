output "leaving_seconds" {
  description = "How long a leaving node is waited for."
  value       = aws_autoscaling_lifecycle_hook.drain.heartbeat_timeout
}

output "refresh" {
  description = "The StartInstanceRefresh request that moves the nodes to the latest launch template."
  value = {
    AutoScalingGroupName = aws_autoscaling_group.this.name
    DesiredConfiguration = {
      LaunchTemplate = {
        LaunchTemplateId = aws_launch_template.this.id
        Version          = tostring(aws_launch_template.this.latest_version)
      }
    }
    Preferences = merge(local.launch_first, { AutoRollback = true, SkipMatching = true })
  }
}
