# What a GardenerGarden also needs for `writeBack: true`. RBAC cannot limit a patch to labels.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetward-garden-write-back}
rules:
  - {apiGroups: [core.gardener.cloud, garden.sapcloud.io], resources: [shoots], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetward-garden-write-back}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetward-garden-write-back}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
