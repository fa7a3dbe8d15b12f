# Spot VMs that delete themselves when preempted, and Standard VMs for while there are no Spot VMs to be had.
# As it stands this works in "nodetide sandbox up". For real, name your project, zones and instance template.
apiVersion: nodetide.io/v1alpha1
kind: NodeGroup
metadata:
  name: batch-spot
spec:
  gcp:
    project: sandbox
    zones: [us-central1-a, us-central1-b, us-central1-c]
    instanceTemplate: workers
    provisioningModel: Spot
    join: BootstrapToken
    deletionPolicy: Delete
  autoscaling:
    maxSize: 20
    priority: 10
---
apiVersion: nodetide.io/v1alpha1
kind: NodeGroup
metadata:
  name: batch-standard
spec:
  gcp:
    project: sandbox
    zones: [us-central1-a, us-central1-b, us-central1-c]
    instanceTemplate: workers
    provisioningModel: Standard
    join: BootstrapToken
    deletionPolicy: Delete
  autoscaling:
    maxSize: 20
