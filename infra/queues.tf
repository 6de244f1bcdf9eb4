# A queue for each lane, with its dead-letter queue and its event source mapping.

resource "aws_sqs_queue" "dead_letters" {
  for_each = local.lanes

  name                    = "${var.name}-${each.key}-dlq"
  max_message_size        = 1024 * 1024
  sqs_managed_sse_enabled = true
  tags                    = local.tags

  # A message keeps its age when it moves here, so this must be longer than its queue's four days.
  message_retention_seconds = 14 * 24 * 3600
}

resource "aws_sqs_queue" "lane" {
  for_each = local.lanes

  name                    = "${var.name}-${each.key}"
  max_message_size        = 1024 * 1024
  sqs_managed_sse_enabled = true
  tags                    = local.tags

  # Six timeouts, and five receives below, are what AWS advises for a queue that Lambda reads.
  visibility_timeout_seconds = 6 * var.timeout_seconds
}

resource "aws_sqs_queue_redrive_policy" "lane" {
  for_each = local.lanes

  queue_url = aws_sqs_queue.lane[each.key].url
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_letters[each.key].arn
    maxReceiveCount     = 5
  })
}

resource "aws_lambda_event_source_mapping" "lane" {
  for_each = local.lanes

  event_source_arn        = aws_sqs_queue.lane[each.key].arn
  function_name           = aws_lambda_function.function[each.key].arn
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = local.tags

  # One health message is already a whole invocation's share of clusters.
  batch_size = each.key == "health-check" ? 1 : 10

  # Unlike reserved concurrency, this holds the pollers back, so a message is not used up by throttled receives.
  scaling_config {
    maximum_concurrency = var.max_concurrency
  }
}
