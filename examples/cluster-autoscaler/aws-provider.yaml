# cluster-autoscaler keeps its own AWS provider. With no autoscaling and no replicas, nodetide keeps the pool and
# never changes the group's size.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroup
metadata:
  name: workers
spec:
  aws:
    autoScalingGroup: workers
    warmPool:
      minSize: 2
      maxPreparedCapacity: 10
