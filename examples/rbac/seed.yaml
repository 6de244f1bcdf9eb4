# What a GardenerSeed needs for the built-in profiles. It can read no Secret but the shoots' kubeconfigs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetward-seed}
rules:
  - {apiGroups: [extensions.gardener.cloud], resources: [controlplanes, workers, clusters], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [resources.gardener.cloud], resources: [managedresources], verbs: [list]}
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments, machines], verbs: [list]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [gardener-internal, gardener], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetward-seed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetward-seed}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
