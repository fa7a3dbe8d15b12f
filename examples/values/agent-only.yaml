# In place of aws-node-termination-handler's metadata mode, on AWS or GCP. It needs no cloud role.
controller:
  enabled: false
