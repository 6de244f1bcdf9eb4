# Sends the audit entries for one project's new and deleted GKE clusters to a deployment's /hooks/gke.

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
  description = "The project whose clusters are to be imported."
  type        = string
}

variable "webhook_url" {
  description = "The deployment's output of this name."
  type        = string
}

variable "audience" {
  description = "The deployment's output gke_push_audience."
  type        = string
}

data "google_project" "this" {
  project_id = var.project
}

resource "google_pubsub_topic" "events" {
  project = var.project
  name    = "fleetward-${var.name}-gke-events"
}

resource "google_logging_project_sink" "events" {
  project                = var.project
  name                   = google_pubsub_topic.events.name
  destination            = "pubsub.googleapis.com/${google_pubsub_topic.events.id}"
  unique_writer_identity = true

  filter = <<-FILTER
    log_id("cloudaudit.googleapis.com/activity")
    resource.type = "gke_cluster"
    protoPayload.methodName =~ "ClusterManager[.](Create|Delete)Cluster$"
    operation.last = true
  FILTER
}

resource "google_pubsub_topic_iam_member" "sink" {
  project = var.project
  topic   = google_pubsub_topic.events.name
  role    = "roles/pubsub.publisher"
  member  = google_logging_project_sink.events.writer_identity
}

# It has no role: it is only the name in the token that the webhook checks.
resource "google_service_account" "push" {
  project      = var.project
  account_id   = trimsuffix(substr("fw-push-${var.name}", 0, 30), "-")
  display_name = "Pushes GKE events to Fleetward ${var.name}"
}

resource "google_service_account_iam_member" "pubsub_signs" {
  service_account_id = google_service_account.push.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_subscription" "push" {
  project              = var.project
  name                 = google_pubsub_topic.events.name
  topic                = google_pubsub_topic.events.id
  ack_deadline_seconds = 30

  push_config {
    push_endpoint = "${var.webhook_url}/hooks/gke"

    oidc_token {
      service_account_email = google_service_account.push.email
      audience              = var.audience
    }
  }

  retry_policy {
    minimum_backoff = "10s"
    maximum_backoff = "600s"
  }

  # By default a subscription is deleted after 31 days without activity.
  expiration_policy {
    ttl = ""
  }
}

output "service_account" {
  description = "For the deployment's gke_push."
  value       = google_service_account.push.email
}
