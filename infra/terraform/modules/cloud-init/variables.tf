variable "role" {
  description = "`all` runs the whole stack. `node` serves behind a load balancer. `operations` runs only the dashboards."
  type        = string
  default     = "all"

  validation {
    condition     = contains(["all", "node", "operations"], var.role)
    error_message = "role is all, node or operations."
  }
}

variable "repository" {
  description = "Where `make images` pushed the images, such as registry.example.com/moorage."
  type        = string
}

variable "release" {
  description = "The release that `make images` printed."
  type        = string

  validation {
    condition     = can(regex("^\\w[\\w.-]{0,99}$", var.release))
    error_message = "release is up to 100 letters, digits and _.- characters."
  }
}

variable "domain" {
  description = "The host name that clients use."
  type        = string

  validation {
    condition     = can(regex("^([a-z0-9]([a-z0-9-]*[a-z0-9])?\\.)+[a-z][a-z0-9-]*$", var.domain))
    error_message = "domain is a host name in lower case, such as mcp.example.com, with no scheme, port or path."
  }
}

variable "tls" {
  description = "For the role `all`: `acme`, or `files` for the secrets TLS_CERTIFICATE and TLS_PRIVATE_KEY."
  type        = string
  default     = "acme"

  validation {
    condition     = contains(["acme", "files"], var.tls)
    error_message = "tls is acme or files."
  }
}

variable "call_timeout_seconds" {
  description = "The longest a call may take. Every other timeout follows it."
  type        = number
  default     = 300

  validation {
    condition     = var.call_timeout_seconds >= 1 && floor(var.call_timeout_seconds) == var.call_timeout_seconds
    error_message = "call_timeout_seconds is a whole number above zero."
  }
}

variable "config" {
  description = "The text of an mcpServers file. By default, the built-in server is served."
  type        = string
  default     = null

  validation {
    # A net for the usual mistake, not a proof: a value under a telling name, with no variable in it.
    condition = var.config == null || !can(regex(
      "(?i)\"[\\w-]*(token|secret|password|[_-]key|apikey|authorization)\"\\s*:\\s*\"[^\"$]+\"", var.config
    ))
    error_message = "The config seems to hold a secret, and user data is not secret. Write $${NAME} there, and store NAME as a secret."
  }
}

variable "settings" {
  description = "More settings of the stack, such as MOORAGE_MAX_BODY_BYTES or ACME_EMAIL. They are not secret."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name in keys(var.settings) : can(regex("^[A-Z][A-Z0-9_]*$", name))])
    error_message = "A setting's name is in capitals, digits and underscores."
  }

  validation {
    condition = !anytrue([
      for name in keys(var.settings) :
      can(regex("^(TLS|MOORAGE_(AUTH|CALL_TIMEOUT_SECONDS|DRAIN_SECONDS|KEYS|PUBLIC_URL))$", name))
    ])
    error_message = "Auth stays on, and TLS, the keys, the public URL and the timeouts have inputs of their own."
  }

  validation {
    condition     = !anytrue([for name in keys(var.settings) : can(regex("(TOKEN|SECRET|PASSWORD|_KEY|STORE_URL)$", name))])
    error_message = "User data is not secret. Store tokens, passwords, keys and the store's URL as secrets."
  }

  validation {
    condition     = var.role != "node" || !contains(keys(var.settings), "REPLICAS")
    error_message = "A node is scraped through its nginx, so it runs one service container. Add nodes instead of REPLICAS."
  }
}

variable "workspace" {
  description = "A git repository to keep at /workspace. A private one needs the secret WORKSPACE_TOKEN."
  type        = object({ url = string, ref = optional(string, "HEAD") })
  default     = null

  validation {
    condition     = var.workspace == null || can(regex("^(https://[^@/]+|file://)/", var.workspace.url))
    error_message = "workspace.url starts with https:// or file://, and has no user or password in it."
  }
}

variable "scripts" {
  description = <<-EOT
    What differs between providers, as bash that runs as root. None of it is secret.
    prepare: runs once, to install what the others need.
    secrets: writes each secret to a file of its name in the current folder. Runs at start and every minute.
    login:   logs Docker in to the repository.
    nodes:   prints the nodes' addresses. The role `operations` scrapes them, and runs it every minute. A `node`
             that has it starts only if it can serve all that the others can, and must reach their port.
    leaving: returns when the provider wants the VM gone. The stack is then drained.
    left:    tells the provider that the drain is over.
  EOT
  type = object({
    prepare = optional(string)
    secrets = string
    login   = optional(string)
    nodes   = optional(string)
    leaving = optional(string)
    left    = optional(string)
  })

  validation {
    condition     = var.role != "operations" || var.scripts.nodes != null
    error_message = "The role operations needs scripts.nodes."
  }
}

variable "data_device" {
  description = "A disk for Docker's volumes, so that they outlive the VM. It is formatted only if it is blank."
  type        = string
  default     = null
}

variable "balancer_cidrs" {
  description = "For the role `node`: where the load balancer connects from. Its X-Forwarded-For is believed."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for cidr in var.balancer_cidrs : can(cidrhost(cidr, 0))])
    error_message = "balancer_cidrs holds CIDRs, such as 10.0.0.0/24."
  }
}

variable "operations_address" {
  description = "For the role `node`: the operations VM, which receives traces."
  type        = string
  default     = null
}

variable "listen" {
  description = "The address and ports that the VM publishes. `node` and `traces` are plain HTTP: keep them private."
  type = object({
    address = optional(string, "0.0.0.0")
    http    = optional(number, 80)
    https   = optional(number, 443)
    node    = optional(number, 8080)
    traces  = optional(number, 4318)
  })
  default = {}
}

variable "max_user_data_bytes" {
  description = "The provider's limit on gzipped user data. The default is EC2's."
  type        = number
  default     = 16384
}
