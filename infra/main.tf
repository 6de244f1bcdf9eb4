# One Fleetward deployment. docs/deploying.md is the guide.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.46"
    }
  }
}

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  account = data.aws_caller_identity.current.account_id
  region  = data.aws_region.current.region
  tags    = merge(var.tags, { "fleetward:deployment" = var.name })

  # A lane is a queue and the function that reads it.
  lanes     = toset(["import", "update", "roll", "health-check"])
  functions = setunion(local.lanes, ["sweep", "webhook"])
}
