# Labels every Node, and can evict nothing. IAM: labels.json.
agent:
  enabled: false
controller:
  nodeGroups: none
