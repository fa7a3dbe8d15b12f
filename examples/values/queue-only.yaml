# In place of aws-node-termination-handler's queue mode. IAM: queue.json.
agent:
  enabled: false
controller:
  labels: false
  nodeGroups: none
  queueUrl: https://sqs.us-east-1.amazonaws.com/123456789012/interruptions
