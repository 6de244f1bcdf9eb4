apiVersion: fleetward/v1
kind: GceHealthCheck
metadata: {name: api}
spec: {project: acme-prod, region: europe-west1, port: 443}
---
apiVersion: fleetward/v1
kind: AzureResourceGroup
metadata: {name: prod-weu}
spec:
  subscription: 00000000-0000-0000-0000-000000000001
  location: westeurope
  tags: {team: platform}
---
apiVersion: fleetward/v1
kind: OceanCluster
metadata: {name: web}
spec: {clusterName: web, location: us-central1-a, maxSize: 20, whitelist: [n2-standard-4]}
