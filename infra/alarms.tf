# What should wake a person. Each alarm's description says what to do.

locals {
  cli = "fleetward --state aws://${var.name}"

  # Each goes off once `statistic` over five minutes has been above `threshold` for `periods` such periods in a row.
  alarms = merge(
    { for lane, queue in aws_sqs_queue.dead_letters : "${lane}-dead-letters" => {
      description = "The ${lane} function gave up on a message. Run `${local.cli} dlq list`, mend the cause, then `dlq redrive`."
      namespace   = "AWS/SQS"
      metric      = "ApproximateNumberOfMessagesVisible"
      dimensions  = { QueueName = queue.name }
      statistic   = "Maximum"
      threshold   = 0
      periods     = 1
    } },
    { for lane, queue in aws_sqs_queue.lane : "${lane}-queue-age" => {
      description = "The ${lane} function is not keeping up. Read its logs; if it is only busy, raise max_concurrency."
      namespace   = "AWS/SQS"
      metric      = "ApproximateAgeOfOldestMessage"
      dimensions  = { QueueName = queue.name }
      statistic   = "Maximum"
      # Long enough that one redelivery sets nothing off.
      threshold = 2 * queue.visibility_timeout_seconds
      periods   = 1
    } },
    { for function in setsubtract(local.functions, ["webhook"]) : "${function}-errors" => {
      description = "The ${function} function keeps failing or timing out. Read its logs."
      namespace   = "AWS/Lambda"
      metric      = "Errors"
      dimensions  = { FunctionName = "${var.name}-${function}" }
      statistic   = "Sum"
      threshold   = 0
      periods     = 2
    } },
    {
      # The API also counts the failures that the function answers politely.
      webhook-errors = {
        description = "The webhook is answering with server errors. Read its logs."
        namespace   = "AWS/ApiGateway"
        metric      = "5xx"
        dimensions  = { ApiId = aws_apigatewayv2_api.webhook.id }
        statistic   = "Sum"
        threshold   = 0
        periods     = 1
      }
      sweep-stopped = {
        description = "Nothing is finding drift or checking health. Look at the schedule ${var.name}-sweep and that function's logs."
        namespace   = "Fleetward"
        metric      = "SecondsSinceLastSweep"
        dimensions  = { Deployment = var.name }
        statistic   = "Minimum"
        threshold   = 300
        periods     = 1
        missing     = "breaching"
      }
      unhealthy-clusters = {
        description = "A cluster is unhealthy. `${local.cli} get` says which, and why."
        namespace   = "Fleetward"
        metric      = "ClustersUnhealthy"
        dimensions  = { Deployment = var.name }
        statistic   = "Sum"
        threshold   = 0
        periods     = 1
      }
    },
  )
}

resource "aws_cloudwatch_metric_alarm" "alarm" {
  for_each = local.alarms

  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.threshold
  period              = 300
  evaluation_periods  = each.value.periods
  treat_missing_data  = try(each.value.missing, "notBreaching")
  alarm_actions       = var.alarm_actions
  ok_actions          = var.alarm_actions
  tags                = local.tags
}
