variable "name" {
  description = "The name of the role and of the security group."
  type        = string
}

variable "vpc_id" {
  description = "The VPC."
  type        = string
}

variable "repository_arn" {
  description = "The repository that the VM may pull from."
  type        = string
}

variable "parameter_arns" {
  description = "The Parameter Store folders that the VM may read."
  type        = list(string)
}

variable "statements" {
  description = "What else the VM may do."
  type        = list(object({ Action = list(string), Resource = list(string) }))
}
