variable "name" {
  description = "Names the table and starts the name of everything else. The CLI reaches it as aws://NAME."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,38}[a-z0-9]$", var.name))
    error_message = "The name must be 3 to 40 lower-case letters, digits and hyphens, from a letter to a letter or digit."
  }
}

variable "architecture" {
  description = "x86_64, or arm64 after `scripts/package --arm64`."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "The architecture must be x86_64 or arm64."
  }
}

variable "package_dir" {
  description = "The folder that scripts/package wrote, which holds ARCHITECTURE/FUNCTION.zip. By default, dist/ in this clone."
  type        = string
  default     = null
}

variable "spot_account" {
  description = "The Spot account (act-...) of a manifest that names none."
  type        = string
  default     = null
}

variable "google_federation" {
  description = "The JSON of a Google external_account credential, which holds no secret. Without it, the secret NAME/google-credentials is used."
  type        = string
  default     = null

  validation {
    condition     = var.google_federation == null || try(jsondecode(var.google_federation).type, null) == "external_account"
    error_message = "This must be JSON of type external_account. A key belongs in the secret NAME/google-credentials."
  }
}

variable "azure" {
  description = "The Entra application to sign in as: with the secret NAME/azure-client-secret if there is one, and else by federation."
  type        = object({ tenant_id = string, client_id = string })
  default     = null
}

variable "gke_push" {
  description = "Opens /hooks/gke to Pub/Sub pushes signed for this Google service account. The audience is by default that route's URL."
  type        = object({ service_account = string, audience = optional(string) })
  default     = null
}

variable "drift_interval" {
  description = "How often every project, subscription and Spot account is listed for drift."
  type        = string
  default     = "5m"

  validation {
    condition     = can(regex("^[1-9][0-9]{0,3}[mh]$", var.drift_interval))
    error_message = "The drift interval must be whole minutes or hours, such as 5m or 1h."
  }
}

variable "environment" {
  description = "More variables for every function, such as HTTPS_PROXY or FLEETWARD_LOG_LEVEL. Never a secret."
  type        = map(string)
  default     = {}

  validation {
    condition     = !anytrue([for name in keys(var.environment) : can(regex("_(TOKEN|SECRET|PASSWORD|CREDENTIALS)$", name))])
    error_message = "A secret here would be kept in the Terraform state. Put it in Secrets Manager, under the deployment's name."
  }
}

variable "layers" {
  description = "ARNs of Lambda layers for every function: one that holds your certificate authorities, say."
  type        = list(string)
  default     = []
}

variable "vpc" {
  description = "Runs these functions in your subnets, for private or allow-listed API servers. The subnets need a route to AWS's and the clouds' APIs."
  type = object({
    subnet_ids         = set(string)
    security_group_ids = set(string)
    functions          = optional(set(string), ["health-check"])
  })
  default = null

  validation {
    condition     = length(setsubtract(try(var.vpc.functions, []), local.functions)) == 0
    error_message = "The functions are import, update, roll, health-check, sweep and webhook."
  }
}

variable "memory_mb" {
  description = "Memory by function, where the default does not suit: 512 for health-check and 256 for the others."
  type        = map(number)
  default     = {}

  validation {
    condition     = length(setsubtract(keys(var.memory_mb), local.functions)) == 0
    error_message = "The functions are import, update, roll, health-check, sweep and webhook."
  }
}

variable "timeout_seconds" {
  description = "How long a function may run. A crashed function's resources wait this long, and 30 s more."
  type        = number
  default     = 60

  validation {
    condition     = var.timeout_seconds >= 20 && var.timeout_seconds <= 900
    error_message = "The timeout must be 20 to 900 seconds."
  }
}

variable "max_concurrency" {
  description = "How many invocations each queue may keep busy at once."
  type        = number
  default     = 10

  validation {
    condition     = var.max_concurrency >= 2 && var.max_concurrency <= 1000
    error_message = "Lambda allows a cap of 2 to 1000."
  }
}

variable "webhook_throttle" {
  description = "The requests a second, and the burst, that the HTTP API lets through."
  type        = object({ rate = optional(number, 20), burst = optional(number, 50) })
  default     = {}
}

variable "log_retention_days" {
  description = "How long logs are kept."
  type        = number
  default     = 30
}

variable "alarm_actions" {
  description = "ARNs, of SNS topics for example, to tell when an alarm goes off or clears."
  type        = list(string)
  default     = []
}

variable "dashboard" {
  description = "Whether to make the CloudWatch dashboard."
  type        = bool
  default     = true
}

variable "deletion_protection" {
  description = "Whether the table refuses to be deleted. It is the only record of what Fleetward owns."
  type        = bool
  default     = true
}

variable "permissions_boundary" {
  description = "The ARN of a permissions boundary for every role."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for everything that takes them."
  type        = map(string)
  default     = {}
}
