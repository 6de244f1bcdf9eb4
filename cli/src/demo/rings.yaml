- apiVersion: fleetward/v1
  kind: OceanCluster
  metadata: {name: web, labels: {ring: canary}}
  spec:
    <<: &ocean
      location: us-central1-a
      maxSize: 20
      whitelist: [n2-standard-4]
      updatePolicy: {shouldRoll: true, conditionedRoll: true, rollConfig: {batchSizePercentage: 34}}
    clusterName: web
    healthRef: web
- apiVersion: fleetward/v1
  kind: OceanCluster
  metadata: {name: prod-eu, labels: {ring: prod}}
  spec: {<<: *ocean, clusterName: prod-eu}
- apiVersion: fleetward/v1
  kind: OceanCluster
  metadata: {name: prod-us, labels: {ring: prod}}
  spec: {<<: *ocean, clusterName: prod-us}
