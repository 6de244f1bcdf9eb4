# The store. shared/src/store/dynamodb/attributes.rs lays out its items.

resource "aws_dynamodb_table" "store" {
  name                        = var.name
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "pk"
  range_key                   = "sk"
  deletion_protection_enabled = var.deletion_protection
  tags                        = local.tags

  dynamic "attribute" {
    for_each = { pk = "S", sk = "S", dueShard = "S", dueAt = "N" }

    content {
      name = attribute.key
      type = attribute.value
    }
  }

  # Only items with work ahead are in it, so a settled fleet costs it nothing.
  global_secondary_index {
    name            = "due"
    projection_type = "KEYS_ONLY"

    key_schema {
      attribute_name = "dueShard"
      key_type       = "HASH"
    }

    key_schema {
      attribute_name = "dueAt"
      key_type       = "RANGE"
    }
  }

  ttl {
    enabled        = true
    attribute_name = "ttl"
  }

  point_in_time_recovery {
    enabled = true
  }
}
