variable "name" {
  description = "The autoscaling group's name."
  type        = string
}

variable "subnet_ids" {
  description = "Private subnets in two zones."
  type        = list(string)
}

variable "target_group_arn" {
  description = "The balancer's target group."
  type        = string
}

variable "security_group_id" {
  description = "The nodes' security group."
  type        = string
}

variable "instance_profile" {
  description = "The nodes' instance profile."
  type        = string
}

variable "machine" {
  description = "The image, the instance type and the root disk's size."
  type        = object({ ami = string, type = string, disk_gb = number })
}

variable "user_data_base64" {
  description = "The nodes' cloud-init."
  type        = string
}

variable "size" {
  description = "How many nodes there may be."
  type        = object({ min = number, max = number })
}

variable "leaving" {
  description = "The lifecycle hook that holds a node while it drains, and for how long at most."
  type        = object({ hook = string, seconds = number })
}
