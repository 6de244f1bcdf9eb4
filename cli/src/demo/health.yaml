apiVersion: fleetward/v1
kind: ClusterHealth
metadata: {name: web}
spec:
  gke: {project: acme-prod, location: us-central1-a, name: web}
  interval: 1s
  gracePeriod: 2s
