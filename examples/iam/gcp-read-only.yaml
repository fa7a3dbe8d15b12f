# For labels and for Cluster API on GCP. NodeGroups need ../gcp/role.yaml instead.
#   gcloud iam roles create nodetideReader --project PROJECT --file gcp-read-only.yaml
title: nodetide reader
description: Reads VMs, for nodetide's labels and its Cluster API support
stage: GA
includedPermissions:
  - compute.instances.get
  - compute.instances.list
