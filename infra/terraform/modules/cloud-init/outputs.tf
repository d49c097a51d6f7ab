output "user_data" {
  description = "The cloud-config, as text."
  value       = local.user_data
}

output "user_data_base64" {
  description = "The same, gzipped and in base64."
  value       = base64gzip(local.user_data)

  precondition {
    condition     = length(base64gzip(local.user_data)) * 3 / 4 <= var.max_user_data_bytes
    error_message = "The user data is over ${var.max_user_data_bytes} bytes. Bake the config into an image instead."
  }
}

output "url" {
  description = "The address that clients use."
  value       = local.url
}

output "timeouts" {
  description = "Seconds for the layers outside the VM: `balancer` and `leaving`, among others."
  value       = local.timeouts
}

output "ports" {
  description = "The ports that the VM publishes."
  value       = { for name, port in var.listen : name => port if name != "address" }
}
