# cluster-autoscaler decides the size through externalgrpc, and the nodes that it removes return to the pool.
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
      reuseOnScaleIn: true
  autoscaling:
    engine: ClusterAutoscaler
    minSize: 1
    maxSize: 20
