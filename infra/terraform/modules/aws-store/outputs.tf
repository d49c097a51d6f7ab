output "host" {
  description = "The primary's host name."
  value       = aws_ssm_parameter.host.insecure_value
}
