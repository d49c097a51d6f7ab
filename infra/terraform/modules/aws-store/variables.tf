variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "vpc_id" {
  description = "The VPC."
  type        = string
}

variable "subnet_ids" {
  description = "Private subnets in two zones."
  type        = list(string)
}

variable "node_security_group_id" {
  description = "The only security group that may connect."
  type        = string
}

variable "node_type" {
  description = "The ElastiCache node type."
  type        = string
}

variable "parameter_folder" {
  description = "The Parameter Store folder that gets the host and the password."
  type        = string
}

variable "password_version" {
  description = "Raise it for a new password."
  type        = number
}
