variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "vpc_id" {
  description = "The VPC."
  type        = string
}

variable "subnet_ids" {
  description = "Public subnets in two zones."
  type        = list(string)
}

variable "certificate_arn" {
  description = "An issued ACM certificate."
  type        = string
}

variable "node_security_group_id" {
  description = "The nodes' security group."
  type        = string
}

variable "node_port" {
  description = "The nodes' port."
  type        = number
}

variable "timeout_seconds" {
  description = "The idle timeout and the deregistration delay."
  type        = number
}
