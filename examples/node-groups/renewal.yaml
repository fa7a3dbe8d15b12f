# Replaces outdated, old and unhealthy nodes, a quarter at a time. Only unhealthy ones go outside office hours.
# The Auto Scaling group's own maximum must leave room for the surge: 25 or more here.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroup
metadata:
  name: workers
spec:
  aws:
    autoScalingGroup: workers
  autoscaling:
    minSize: 2
    maxSize: 20
    maxConcurrentDrains: 5
  renewal:
    maxAge: 720h
    unhealthyAfter: 10m
    maxSurge: 25%
    soak: 10m
  disruption:
    windows:
      - start: "0 9 * * 1-4"
        end: "0 16 * * 1-4"
        timeZone: Europe/Berlin
