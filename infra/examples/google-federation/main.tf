# Lets a deployment's functions act in one Google project with no key: their AWS roles are the proof.

terraform {
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = ">= 7.0"
    }
  }
}

variable "name" {
  description = "The name of the Fleetward deployment."
  type        = string
}

variable "project" {
  description = "The project whose health checks and GKE clusters Fleetward looks after."
  type        = string
}

variable "aws_account" {
  description = "The AWS account of the deployment."
  type        = string
}

locals {
  # Each function gets a role of its own, so one that only judges clusters cannot change a health check.
  manage = ["compute.regionHealthChecks.get", "compute.regionHealthChecks.list", "compute.regionHealthChecks.update", "compute.regionOperations.get"]
  permissions = {
    import = concat(local.manage, ["compute.regionHealthChecks.create"])
    update = concat(local.manage, ["compute.regionHealthChecks.delete"])
    health-check = [
      "container.clusters.get",
      "container.nodes.list",
      "container.deployments.get",
      "container.deployments.list",
      "container.daemonSets.get",
      "container.daemonSets.list",
      "container.statefulSets.get",
      "container.statefulSets.list",
    ]
  }

  aws_roles = [for function in keys(local.permissions) : "${var.name}-${function}"]
}

resource "google_iam_workload_identity_pool" "fleetward" {
  project                   = var.project
  workload_identity_pool_id = substr("fw-${var.name}", 0, 32)
  description               = "The functions of the Fleetward deployment ${var.name}"
}

resource "google_iam_workload_identity_pool_provider" "aws" {
  project                            = var.project
  workload_identity_pool_id          = google_iam_workload_identity_pool.fleetward.workload_identity_pool_id
  workload_identity_pool_provider_id = "lambda"
  attribute_condition                = "attribute.role in ${jsonencode(local.aws_roles)}"

  # The whole ARN can be longer than the 127 bytes that a subject may have.
  attribute_mapping = {
    "google.subject" = "assertion.arn.extract('assumed-role/{role}/')"
    "attribute.role" = "assertion.arn.extract('assumed-role/{role}/')"
  }

  aws {
    account_id = var.aws_account
  }
}

resource "google_project_iam_custom_role" "function" {
  for_each = local.permissions

  project     = var.project
  role_id     = replace("fleetward_${var.name}_${each.key}", "-", "_")
  title       = "Fleetward ${var.name} ${each.key}"
  permissions = each.value
}

resource "google_project_iam_member" "function" {
  for_each = local.permissions

  project = var.project
  role    = google_project_iam_custom_role.function[each.key].name
  member  = "principalSet://iam.googleapis.com/${google_iam_workload_identity_pool.fleetward.name}/attribute.role/${var.name}-${each.key}"
}

output "credentials" {
  description = "For the deployment's google_federation. It holds no secret."
  value = jsonencode({
    type               = "external_account"
    audience           = "//iam.googleapis.com/${google_iam_workload_identity_pool_provider.aws.name}"
    subject_token_type = "urn:ietf:params:aws:token-type:aws4_request"
    token_url          = "https://sts.googleapis.com/v1/token"
    credential_source = {
      environment_id                 = "aws1"
      regional_cred_verification_url = "https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15"
    }
  })
}
