# Who may do what: a role for each function, and a policy for operators.

locals {
  # What each function uses beyond its own queue and log group. `secrets` are the deployment's credentials;
  # `manifest_secrets` are those that manifests name: kubeconfigs, and notifiers' URLs and keys. Whoever writes a
  # record wakes the function that it is next due at, which may be any of import, update and roll.
  uses = {
    import = {
      sends            = ["import", "update", "roll"]
      secrets          = ["spot-token", "google-credentials", "azure-client-secret"]
      manifest_secrets = false
    }
    update = {
      sends            = ["import", "update", "roll"]
      secrets          = ["spot-token", "google-credentials", "azure-client-secret"]
      manifest_secrets = false
    }
    roll = {
      sends            = ["import", "update", "roll"]
      secrets          = ["spot-token"]
      manifest_secrets = false
    }
    health-check = {
      sends            = ["health-check"]
      secrets          = ["google-credentials"]
      manifest_secrets = true
    }
    sweep = {
      sends            = ["import", "update", "roll", "health-check"]
      secrets          = []
      manifest_secrets = true
    }
    webhook = {
      sends            = ["import", "update", "roll"]
      secrets          = ["webhook-secret"]
      manifest_secrets = false
    }
  }

  credentials   = toset(flatten(values(local.uses)[*].secrets))
  secret_prefix = "arn:${data.aws_partition.current.partition}:secretsmanager:${local.region}:${local.account}:secret:${var.name}"
  due_index     = "${aws_dynamodb_table.store.arn}/index/due"

  # A transaction needs the permissions of its parts, and none of its own.
  table_actions = ["dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem"]

  network_actions = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
  ]
}

resource "aws_iam_role" "function" {
  for_each = local.functions

  name                 = "${var.name}-${each.key}"
  permissions_boundary = var.permissions_boundary
  tags                 = local.tags

  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "function" {
  for_each = local.functions

  name   = "fleetward"
  role   = aws_iam_role.function[each.key].id
  policy = data.aws_iam_policy_document.function[each.key].json
}

data "aws_iam_policy_document" "function" {
  for_each = local.uses

  statement {
    sid       = "WriteOwnLogs"
    actions   = ["logs:CreateLogStream", "logs:PutLogEvents"]
    resources = ["${aws_cloudwatch_log_group.function[each.key].arn}:*"]
  }

  statement {
    sid       = "UseTheStore"
    actions   = local.table_actions
    resources = [aws_dynamodb_table.store.arn]
  }

  statement {
    sid       = "SendWakeUps"
    actions   = ["sqs:SendMessage"]
    resources = [for lane in each.value.sends : aws_sqs_queue.lane[lane].arn]
  }

  # Secrets Manager ends an ARN with six random characters. A secret that does not exist has none, and must still read
  # as missing rather than forbidden.
  statement {
    sid       = "ReadSecrets"
    actions   = ["secretsmanager:GetSecretValue"]
    resources = each.value.manifest_secrets ? ["${local.secret_prefix}/*"] : [for secret in each.value.secrets : "${local.secret_prefix}/${secret}*"]
  }

  dynamic "statement" {
    for_each = each.value.manifest_secrets ? [1] : []

    content {
      sid       = "ButNoOtherCredentials"
      effect    = "Deny"
      actions   = ["secretsmanager:GetSecretValue"]
      resources = [for secret in setsubtract(local.credentials, each.value.secrets) : "${local.secret_prefix}/${secret}-??????"]
    }
  }

  dynamic "statement" {
    for_each = setintersection(local.lanes, [each.key])

    content {
      sid       = "ReadOwnQueue"
      actions   = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
      resources = [aws_sqs_queue.lane[each.key].arn]
    }
  }

  dynamic "statement" {
    for_each = each.key == "sweep" ? [1] : []

    content {
      sid       = "FindWhatIsDue"
      actions   = ["dynamodb:Query"]
      resources = [local.due_index]
    }
  }

  dynamic "statement" {
    for_each = var.azure != null && contains(each.value.secrets, "azure-client-secret") ? [1] : []

    content {
      sid       = "FederateWithAzure"
      actions   = ["sts:GetWebIdentityToken"]
      resources = ["*"]

      condition {
        test     = "ForAllValues:StringEquals"
        variable = "sts:IdentityTokenAudience"
        values   = ["api://AzureADTokenExchange"]
      }
    }
  }

  # Lambda makes the network interfaces with the function's role, and asks for these on every resource.
  dynamic "statement" {
    for_each = setintersection(local.in_vpc, [each.key])

    content {
      sid       = "JoinTheVpc"
      actions   = local.network_actions
      resources = ["*"]
    }
  }

  # Only calls from the function's own code carry this key.
  dynamic "statement" {
    for_each = setintersection(local.in_vpc, [each.key])

    content {
      sid       = "ButNotFromTheCode"
      effect    = "Deny"
      actions   = local.network_actions
      resources = ["*"]

      condition {
        test     = "Null"
        variable = "lambda:SourceFunctionArn"
        values   = ["false"]
      }
    }
  }
}

resource "aws_iam_policy" "operator" {
  name        = "${var.name}-operator"
  description = "Use the fleetward CLI with --state aws://${var.name}"
  policy      = data.aws_iam_policy_document.operator.json
  tags        = local.tags
}

data "aws_iam_policy_document" "operator" {
  statement {
    sid       = "UseTheStore"
    actions   = concat(local.table_actions, ["dynamodb:Scan"])
    resources = [aws_dynamodb_table.store.arn, local.due_index]
  }

  statement {
    sid       = "SendWakeUps"
    actions   = ["sqs:GetQueueUrl", "sqs:SendMessage"]
    resources = values(aws_sqs_queue.lane)[*].arn
  }

  statement {
    sid       = "ListAndRedriveDeadLetters"
    actions   = ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:ChangeMessageVisibility", "sqs:DeleteMessage"]
    resources = values(aws_sqs_queue.dead_letters)[*].arn
  }
}
