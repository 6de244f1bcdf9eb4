# A seed, reached from outside, with a built-in profile.
apiVersion: fleetward/v1
kind: GardenerSeed
metadata: {name: az-eu1}
spec: {kubeconfig: {file: seed.kubeconfig}, profile: azure-2026, shootClient: external}
---
# The same seed's AWS shoots, with a table of your own.
apiVersion: fleetward/v1
kind: GardenerSeed
metadata: {name: aws-eu1}
spec:
  kubeconfig: {file: seed.kubeconfig}
  shootClient: external
  profile:
    providerType: aws
    checks:
      - {resource: ControlPlane, condition: ControlPlaneHealthy, deployment: cloud-controller-manager}
      - {resource: ControlPlane, condition: ControlPlaneHealthy, deployment: csi-driver-controller, when: ">= 1.18"}
      - {resource: Worker, condition: EveryNodeReady, nodes: true}
      # With a namespace, the object is in the shoot itself.
      - {resource: Worker, condition: SystemComponentsHealthy, daemonSet: kube-system/csi-driver-node}
    errorCodes:
      - {code: ERR_INFRA_QUOTA_EXCEEDED, contains: [VcpuLimitExceeded, "quota*exceeded"]}
---
apiVersion: fleetward/v1
kind: GardenerGarden
metadata: {name: garden}
spec: {kubeconfig: {file: garden.kubeconfig}}
