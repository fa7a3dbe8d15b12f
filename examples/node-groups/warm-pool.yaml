# Scales an Auto Scaling group from a pool of stopped machines, and returns idle ones to it.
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
    minSize: 1
    maxSize: 20
