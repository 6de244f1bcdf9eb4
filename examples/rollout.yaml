# Two clusters that roll in stages, guarded by their health. It applies as it is to `fleetward sandbox`.
# Apply it, change `whitelist`, and apply it again: web rolls and soaks before api is touched.
- apiVersion: fleetward/v1
  kind: RolloutPolicy
  metadata: {name: rings}
  spec:
    stages:
      - {selector: {ring: canary}, soak: 30m}
      - {selector: {ring: prod}, maxConcurrent: 3}

- apiVersion: fleetward/v1
  kind: OceanCluster
  metadata:
    name: web
    labels: {env: prod, ring: canary}
  spec:
    <<: &ocean
      location: us-central1-a
      minSize: 1
      maxSize: 20
      whitelist: [n2-standard-4]
      updatePolicy:
        shouldRoll: true
        conditionedRoll: true
        rollConfig: {batchSizePercentage: 20}
    clusterName: web
    healthRef: web

- apiVersion: fleetward/v1
  kind: OceanCluster
  metadata:
    name: api
    labels: {env: prod, ring: prod}
  spec:
    <<: *ocean
    clusterName: api
    healthRef: api

- apiVersion: fleetward/v1
  kind: ClusterHealth
  metadata: {name: web}
  spec:
    gke: {project: acme-prod, location: us-central1-a, name: web}

- apiVersion: fleetward/v1
  kind: ClusterHealth
  metadata: {name: api}
  spec:
    gke: {project: acme-prod, location: us-central1-a, name: api}
