# Every new GKE cluster of acme-prod that is named prod-* becomes an OceanCluster. See docs/webhooks.md.
apiVersion: fleetward/v1
kind: ImportRule
metadata:
  name: prod-gke
  labels: {env: prod, ring: prod} # Imported clusters get these labels.
spec:
  match: {project: acme-prod, clusterName: "prod-*"}
  template:
    minSize: 1
    maxSize: 50
    whitelist: [n2-standard-4]
    updatePolicy:
      shouldRoll: true
      conditionedRoll: true
      rollConfig: {batchSizePercentage: 20}
