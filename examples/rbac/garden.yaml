# What a GardenerGarden needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetward-garden}
rules:
  - {apiGroups: [core.gardener.cloud, garden.sapcloud.io], resources: [shoots, seeds], verbs: [list]}
  - {apiGroups: [seedmanagement.gardener.cloud], resources: [managedseeds], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetward-garden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetward-garden}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
