# Keeps the tags of NodeGroups. It can write to no Node and no pod. IAM: tags.json.
agent:
  enabled: false
controller:
  labels: false
  nodeGroups: tags
