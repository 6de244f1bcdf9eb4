# Troubles go to Slack, and everything goes to a program. See docs/notifications.md.
# On AWS, write {secretsManager: NAME/slack-url} and so on, where NAME is the deployment's.
apiVersion: fleetward/v1
kind: Notifier
metadata: {name: on-call}
spec:
  url: {env: SLACK_WEBHOOK_URL}
  events: [Health, Failure, RollEnded, RolloutHalted]
---
apiVersion: fleetward/v1
kind: Notifier
metadata: {name: audit}
spec:
  format: StandardWebhooks
  url: {env: AUDIT_WEBHOOK_URL}
  signingKey: {env: AUDIT_WEBHOOK_KEY}
