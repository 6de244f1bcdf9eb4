# What a ClusterHealth needs. Repeat the Role for each other namespace that your checks name.
# For `gke`, the subject is {kind: User, name: EMAIL} of the Google service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetward-cluster}
rules:
  - {nonResourceURLs: [/readyz, /version], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetward-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetward-cluster}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fleetward-workloads, namespace: kube-system}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fleetward-workloads, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetward-workloads}
subjects: [{kind: ServiceAccount, name: fleetward, namespace: kube-system}]
