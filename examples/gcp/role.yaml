# A custom role for the controller's service account, for NodeGroups with spec.gcp:
#   gcloud iam roles create nodetide --project PROJECT --file role.yaml
# It also needs roles/iam.serviceAccountUser on the service account that the instance template names.
title: nodetide
description: Creates and deletes the VMs of nodetide's node groups
stage: GA
includedPermissions:
  - compute.instances.create
  - compute.instances.delete
  - compute.instances.get
  - compute.instances.list
  - compute.instanceTemplates.get
  - compute.instanceTemplates.useReadOnly
  - compute.machineTypes.get
  - compute.zoneOperations.get
  # spec.renewal takes these, where the template names an image family. The second is for the image's project.
  - compute.disks.list
  - compute.images.getFromFamily
  # Creating a VM takes these, depending on what its template holds.
  - compute.disks.create
  - compute.disks.setLabels
  - compute.images.useReadOnly
  - compute.instances.setLabels
  - compute.instances.setMetadata
  - compute.instances.setServiceAccount
  - compute.instances.setTags
  - compute.subnetworks.use
  - compute.subnetworks.useExternalIp
