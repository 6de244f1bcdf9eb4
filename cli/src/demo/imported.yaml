# NAME stands for what the webhook called the resource.
apiVersion: fleetward/v1
kind: OceanCluster
metadata: {name: NAME}
spec:
  clusterName: batch-1
  location: us-central1-a
  maxSize: 50
  whitelist: [n2-standard-16]
  updatePolicy: {shouldRoll: true, conditionedRoll: true, rollConfig: {batchSizePercentage: 34}}
