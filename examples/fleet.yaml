# A small fleet over three clouds. It applies as it is to `fleetward sandbox`.
apiVersion: fleetward/v1
kind: GceHealthCheck
metadata:
  name: api
  labels: {env: prod}
spec:
  project: acme-prod
  region: europe-west1
  protocol: TCP
  port: 443
---
apiVersion: fleetward/v1
kind: GceHealthCheck
metadata:
  name: storefront
  labels: {env: prod}
spec:
  project: acme-prod
  region: europe-west1
  protocol: HTTP
  port: 8080
  requestPath: /healthz
  checkIntervalSec: 10
---
apiVersion: fleetward/v1
kind: AzureResourceGroup
metadata:
  name: prod-weu
  labels: {env: prod}
spec:
  subscription: 00000000-0000-0000-0000-000000000001
  location: westeurope
  clusterName: prod.example.com # becomes the tag KubernetesCluster
  tags: {team: platform}
---
apiVersion: fleetward/v1
kind: OceanCluster
metadata:
  name: web
  labels: {env: prod, ring: canary}
spec:
  clusterName: web # an existing GKE cluster, in the project behind the Spot account
  location: us-central1-a
  minSize: 1
  maxSize: 20
  whitelist: [n2-standard-4]
  updatePolicy:
    shouldRoll: true
    conditionedRoll: true # only backendServices, rootVolumeType and whitelist roll the nodes
    rollConfig: {batchSizePercentage: 20}
