# What an Entra application needs to look after the resource groups of one subscription. docs/operating.md has the
# commands that make the application, and let a deployment's functions sign in as it with no secret.

terraform {
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = ">= 4.0"
    }
  }
}

variable "name" {
  description = "The name of the Fleetward deployment."
  type        = string
}

variable "subscription" {
  description = "The id of the subscription."
  type        = string
}

variable "principal_id" {
  description = "The object id of the application's service principal."
  type        = string
}

resource "azurerm_role_definition" "fleetward" {
  name              = "Fleetward ${var.name} in ${var.subscription}"
  description       = "Creates, tags and deletes resource groups"
  scope             = "/subscriptions/${var.subscription}"
  assignable_scopes = ["/subscriptions/${var.subscription}"]

  permissions {
    actions = [
      # Azure lists only what the caller may read, and a group must not look empty when it is not.
      "*/read",
      "Microsoft.Resources/subscriptions/resourceGroups/write",
      "Microsoft.Resources/subscriptions/resourceGroups/delete",
      "Microsoft.Resources/tags/write",
    ]
  }
}

resource "azurerm_role_assignment" "fleetward" {
  scope              = azurerm_role_definition.fleetward.scope
  role_definition_id = azurerm_role_definition.fleetward.role_definition_resource_id
  principal_id       = var.principal_id
  principal_type     = "ServicePrincipal"
}
