# What a GardenerSeed also needs for `writeBack: true`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetward-seed-write-back}
rules:
  - {apiGroups: [extensions.gardener.cloud], resources: [controlplanes/status, workers/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetward-seed-write-back}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetward-seed-write-back}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
