output "instance_profile" {
  description = "The instance profile."
  value       = aws_iam_instance_profile.this.name
}

output "security_group_id" {
  description = "The security group."
  value       = aws_security_group.this.id
}

output "statements" {
  description = "All that the role allows."
  value       = jsondecode(aws_iam_role_policy.this.policy).Statement
}
