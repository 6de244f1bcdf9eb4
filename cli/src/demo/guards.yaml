apiVersion: fleetward/v1
kind: RolloutPolicy
metadata: {name: rings}
spec:
  stages:
    - {selector: {ring: canary}, soak: 30m}
    - {selector: {ring: prod}, maxConcurrent: 2}
---
apiVersion: fleetward/v1
kind: Notifier
metadata: {name: chat}
spec:
  url: {env: CHAT_URL}
  events: [RolloutHalted]
