variable "name" {
  description = "The deployment's name."
  type        = string
}

variable "cidr" {
  description = "The VPC's addresses."
  type        = string
}

variable "zones" {
  description = "The availability zones."
  type        = list(string)
}

variable "private" {
  description = "Whether each zone gets a private subnet, with a NAT gateway of its own."
  type        = bool
}
