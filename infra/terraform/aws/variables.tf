# ../modules/cloud-init checks the inputs that are passed on to it.

variable "region" {
  description = "The AWS region."
  type        = string

  validation {
    condition     = can(regex("^[a-z]+(-[a-z]+)+-\\d$", var.region))
    error_message = "region is a name such as eu-west-1."
  }
}

variable "domain" {
  description = "The host name that clients use."
  type        = string
}

variable "allowed_cidrs" {
  description = "Who may reach ports 80 and 443. [\"0.0.0.0/0\"] is everybody."
  type        = set(string)

  validation {
    condition     = length(var.allowed_cidrs) > 0 && alltrue([for cidr in var.allowed_cidrs : try(cidrsubnet(cidr, 0, 0) == cidr && cidrnetmask(cidr) != "", false)])
    error_message = "allowed_cidrs holds at least one IPv4 network, such as 203.0.113.0/24."
  }
}

variable "release" {
  description = "The images to run. `make cloud-up` sets it."
  type        = string
}

variable "size" {
  description = "`single`: one VM. `cluster`: autoscaled nodes, a load balancer, Valkey and an operations VM."
  type        = string
  default     = "single"

  validation {
    condition     = contains(["single", "cluster"], var.size)
    error_message = "size is single or cluster."
  }
}

variable "name" {
  description = "Names the resources and the Parameter Store folder. Each deployment in a region needs its own."
  type        = string
  default     = "moorage"

  validation {
    condition     = can(regex("^[a-z](-?[a-z0-9])+$", var.name)) && length(var.name) <= 24 && !can(regex("^(aws|ssm|internal-)", var.name))
    error_message = "name is 2 to 24 lower-case letters, digits and single hyphens, and does not start with aws, ssm or internal-."
  }
}

variable "route53_zone_id" {
  description = "A hosted zone in which to point the domain here. By default, DNS is up to you."
  type        = string
  default     = null

  validation {
    condition     = var.route53_zone_id == null || can(regex("^[A-Z0-9]+$", var.route53_zone_id))
    error_message = "route53_zone_id is a zone's id, such as Z0123456789ABC."
  }
}

variable "config_file" {
  description = "The path of an mcpServers file. By default, the built-in server is served."
  type        = string
  default     = null

  validation {
    condition     = var.config_file == null || try(fileexists(pathexpand(var.config_file)), false)
    error_message = "config_file is not a file. A relative path starts at infra/terraform/aws."
  }
}

variable "workspace" {
  description = "A git repository to keep at /workspace."
  type        = object({ url = string, ref = optional(string, "HEAD") })
  default     = null
}

variable "settings" {
  description = "More settings of the stack, such as MOORAGE_MAX_BODY_BYTES or ACME_EMAIL. They are not secret."
  type        = map(string)
  default     = {}
}

variable "call_timeout_seconds" {
  description = "The longest a call may take. Every other timeout follows it."
  type        = number
  default     = 300

  validation {
    condition     = var.size != "cluster" || var.call_timeout_seconds <= 3540
    error_message = "A cluster allows at most 3540, because a load balancer waits at most an hour for a leaving node."
  }
}

variable "tls" {
  description = "Single: `acme`, or `files` for the secrets TLS_CERTIFICATE and TLS_PRIVATE_KEY."
  type        = string
  default     = "acme"
}

variable "open_port_80_for_acme" {
  description = "Single: lets everybody reach port 80, which only redirects and answers the certificate authority."
  type        = bool
  default     = false

  validation {
    condition     = var.open_port_80_for_acme || var.size != "single" || var.tls != "acme" || contains(var.allowed_cidrs, "0.0.0.0/0")
    error_message = "Let's Encrypt checks port 80 from addresses that it does not publish. Set open_port_80_for_acme = true, or bring a certificate with tls = \"files\"."
  }
}

variable "certificate_arn" {
  description = "Cluster: an ACM certificate for the domain. By default, one is requested through route53_zone_id."
  type        = string
  default     = null

  validation {
    condition     = var.size != "cluster" || var.certificate_arn != null || var.route53_zone_id != null
    error_message = "A cluster needs certificate_arn, or route53_zone_id to request a certificate with."
  }
}

variable "nodes" {
  description = "Cluster: the fewest and the most nodes."
  type        = object({ min = number, max = number })
  default     = { min = 2, max = 6 }

  validation {
    condition     = var.nodes.min >= 1 && var.nodes.max >= var.nodes.min
    error_message = "nodes.min is at least 1, and nodes.max at least that."
  }
}

variable "store_node_type" {
  description = "Cluster: the ElastiCache node type, or null to bring a store as the secret MOORAGE_STORE_URL."
  type        = string
  default     = "cache.t4g.small"

  validation {
    condition     = var.store_node_type == null || can(regex("^cache\\.", var.store_node_type))
    error_message = "store_node_type is a name such as cache.t4g.small, or null."
  }
}

variable "instance_type" {
  description = "The type of every VM: x86-64, of the Nitro generation."
  type        = string
  default     = "t3.medium"

  validation {
    condition     = can(regex("^[a-z0-9-]+\\.[a-z0-9-]+$", var.instance_type)) && !can(regex("^(t2|[a-z]+\\d+g[a-z]*)\\.", var.instance_type))
    error_message = "instance_type is an x86-64 Nitro type, such as t3.medium or m7i.large: not t2, and not Graviton."
  }
}

variable "zones" {
  description = "Zones that offer instance_type: one, or two for a cluster. A new first one replaces the data volume."
  type        = list(string)
  default     = null

  validation {
    condition     = var.zones == null || try(length(distinct(var.zones)) == length(var.zones) && length(var.zones) >= (var.size == "cluster" ? 2 : 1) && alltrue([for zone in var.zones : startswith(zone, var.region)]), false)
    error_message = "zones names different zones of the region, such as eu-west-1b: one, or two for a cluster."
  }
}

variable "ami_id" {
  description = "An Ubuntu 24.04 image. By default, Canonical's latest."
  type        = string
  default     = null

  validation {
    condition     = var.ami_id == null || can(regex("^ami-[0-9a-f]+$", var.ami_id))
    error_message = "ami_id is an id such as ami-0123456789abcdef0."
  }
}

variable "disk_gb" {
  description = "The size of each root disk, and of the data volume."
  type        = object({ root = optional(number, 30), data = optional(number, 20) })
  default     = {}

  validation {
    condition     = var.disk_gb.root >= 16 && var.disk_gb.data >= 1
    error_message = "The images need a root disk of at least 16 GB, and the data volume is at least 1 GB."
  }
}

variable "vpc_cidr" {
  description = "The new VPC's addresses. Keep clear of 172.16.0.0/12 and 192.168.0.0/16, which Docker uses."
  type        = string
  default     = "10.80.0.0/16"

  validation {
    condition     = can(cidrnetmask(var.vpc_cidr)) && can(regex("/(1[6-9]|2[0-4])$", var.vpc_cidr))
    error_message = "vpc_cidr is an IPv4 network from /16 to /24."
  }
}

variable "secrets_version" {
  description = "Raise it after `make cloud-secret` to replace the VMs, whose servers read secrets at start."
  type        = number
  default     = 1
}

variable "passwords_version" {
  description = "Raise it for a new store password and a new operator key. The VMs are replaced."
  type        = number
  default     = 1
}
