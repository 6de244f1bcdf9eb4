# The six functions and their logs.

locals {
  package_dir = coalesce(var.package_dir, "${path.module}/../dist")
  zips        = { for function in local.functions : function => "${local.package_dir}/${var.architecture}/${function}.zip" }
  in_vpc      = try(var.vpc.functions, [])

  environment = merge(var.environment, {
    FLEETWARD_STATE          = "aws://${var.name}"
    FLEETWARD_DRIFT_INTERVAL = var.drift_interval
    # Spares each cold start a call to GetQueueUrl.
    FLEETWARD_QUEUE_BASE_URL = trimsuffix(aws_sqs_queue.lane["import"].url, aws_sqs_queue.lane["import"].name)

    SPOTINST_ACCOUNT               = var.spot_account
    GOOGLE_CREDENTIALS             = var.google_federation
    AZURE_TENANT_ID                = try(var.azure.tenant_id, null)
    AZURE_CLIENT_ID                = try(var.azure.client_id, null)
    FLEETWARD_PUSH_SERVICE_ACCOUNT = try(var.gke_push.service_account, null)
    FLEETWARD_PUSH_AUDIENCE        = var.gke_push == null ? null : local.gke_push_audience
  })
}

resource "aws_cloudwatch_log_group" "function" {
  for_each = local.functions

  name              = "/aws/lambda/${var.name}-${each.key}"
  retention_in_days = var.log_retention_days
  tags              = local.tags
}

resource "aws_lambda_function" "function" {
  for_each = local.functions

  function_name    = "${var.name}-${each.key}"
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  architectures    = [var.architecture]
  filename         = local.zips[each.key]
  source_code_hash = fileexists(local.zips[each.key]) ? filebase64sha256(local.zips[each.key]) : null
  layers           = var.layers
  tags             = local.tags

  # Processor time comes with memory, and health checks are mostly TLS and JSON.
  memory_size = lookup(var.memory_mb, each.key, each.key == "health-check" ? 512 : 256)

  # A function takes its deadline, and so the length of its leases, from Lambda. The HTTP API waits 30 s at most.
  timeout = each.key == "webhook" ? min(var.timeout_seconds, 29) : var.timeout_seconds

  environment {
    variables = { for name, value in local.environment : name => value if value != null }
  }

  dynamic "vpc_config" {
    for_each = contains(local.in_vpc, each.key) ? [var.vpc] : []

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  # Lambda checks the role when it makes the function, and again for its event source mapping.
  depends_on = [aws_iam_role_policy.function]

  lifecycle {
    precondition {
      condition     = fileexists(local.zips[each.key])
      error_message = "${local.zips[each.key]} is missing: run scripts/package, with --arm64 if that is the architecture."
    }
  }
}

# Lambda's default, stated so that a plan shows if someone turns it off. Chains of messages end well below the limit.
resource "aws_lambda_function_recursion_config" "function" {
  for_each = local.lanes

  function_name  = aws_lambda_function.function[each.key].function_name
  recursive_loop = "Terminate"
}
