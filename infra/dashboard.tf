# One page for the deployment. shared/src/metrics.rs defines the metrics of the Fleetward namespace.

locals {
  own_charts = [
    { title = "Health checks by verdict", stat = "Sum", names = ["ClustersHealthy", "ClustersProgressing", "ClustersUnknown", "ClustersUnhealthy"] },
    { title = "Reconciles and drift", stat = "Sum", names = ["ReconcilesSucceeded", "ReconcilesFailed", "DriftFound"] },
    { title = "Rolls", stat = "Sum", names = ["RollsCompleted", "RollsFailed"] },
    { title = "Calls throttled by a cloud", stat = "Sum", names = ["Throttled"] },
    { title = "Seconds between sweeps", stat = "Maximum", names = ["SecondsSinceLastSweep"] },
  ]

  charts = concat(
    [for chart in local.own_charts : {
      title   = chart.title
      stat    = chart.stat
      metrics = [for name in chart.names : ["Fleetward", name, "Deployment", var.name]]
    }],
    [
      {
        title   = "Oldest message, in seconds"
        stat    = "Maximum"
        metrics = [for queue in aws_sqs_queue.lane : ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", queue.name]]
      },
      {
        title   = "Dead letters"
        stat    = "Maximum"
        metrics = [for queue in aws_sqs_queue.dead_letters : ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", queue.name]]
      },
      {
        title   = "Function errors"
        stat    = "Sum"
        metrics = [for function in local.functions : ["AWS/Lambda", "Errors", "FunctionName", "${var.name}-${function}"]]
      },
      {
        title   = "Longest invocation, in milliseconds"
        stat    = "Maximum"
        metrics = [for function in local.functions : ["AWS/Lambda", "Duration", "FunctionName", "${var.name}-${function}"]]
      },
    ],
  )
}

resource "aws_cloudwatch_dashboard" "deployment" {
  count = var.dashboard ? 1 : 0

  dashboard_name = var.name
  dashboard_body = jsonencode({
    widgets = concat(
      [{
        type       = "alarm"
        width      = 24
        height     = 4
        properties = { title = "Alarms", sortBy = "stateUpdatedTimestamp", alarms = values(aws_cloudwatch_metric_alarm.alarm)[*].arn }
      }],
      [for chart in local.charts : {
        type       = "metric"
        width      = 8
        height     = 6
        properties = merge(chart, { region = local.region, period = 300, view = "timeSeries" })
      }],
    )
  })
}
