output "state" {
  description = "What to pass to `fleetward --state`, or to set FLEETWARD_STATE to."
  value       = "aws://${var.name}"
}

output "webhook_url" {
  description = "The base URL of /hooks/import and /hooks/gke."
  value       = aws_apigatewayv2_api.webhook.api_endpoint
}

output "gke_push_audience" {
  description = "The audience that a Pub/Sub push token must name."
  value       = local.gke_push_audience
}

output "operator_policy_arn" {
  description = "The policy to attach to whoever runs the CLI against this deployment."
  value       = aws_iam_policy.operator.arn
}

output "roles" {
  description = "The name and ARN of each function's role, for other clouds to trust."
  value       = { for function, role in aws_iam_role.function : function => { name = role.name, arn = role.arn } }
}

output "log_groups" {
  description = "The log group of each function."
  value       = { for function, group in aws_cloudwatch_log_group.function : function => group.name }
}
