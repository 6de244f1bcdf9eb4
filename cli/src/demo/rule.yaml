apiVersion: fleetward/v1
kind: ImportRule
metadata: {name: batch}
spec:
  match: {project: acme-prod, clusterName: "batch-*"}
  template: {maxSize: 50, whitelist: [n2-standard-4]}
