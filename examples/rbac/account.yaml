# The account that the roles beside this file are bound to, and a token for its kubeconfig.
apiVersion: v1
kind: ServiceAccount
metadata: {name: fleetward, namespace: kube-system}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: fleetward
  namespace: kube-system
  annotations: {kubernetes.io/service-account.name: fleetward}
