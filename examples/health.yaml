# A GKE cluster by name, with the default checks: the API server, every node, and the workloads of kube-system.
apiVersion: fleetward/v1
kind: ClusterHealth
metadata: {name: web, labels: {env: prod}}
spec:
  gke: {project: acme-prod, location: us-central1-a, name: web}
---
# Any cluster by kubeconfig, with a table of its own.
apiVersion: fleetward/v1
kind: ClusterHealth
metadata: {name: shop}
spec:
  kubeconfig: {file: shop.kubeconfig}
  interval: 1m
  gracePeriod: 2m
  checks:
    - {condition: APIServerAvailable, apiServer: true}
    - {condition: EveryNodeReady, nodes: true}
    - {condition: SystemComponentsHealthy, deployment: kube-system/coredns, when: ">= 1.19"}
    - {condition: ShopOpen, deployment: default/storefront}
    - {condition: ShopOpen, statefulSet: default/database}
