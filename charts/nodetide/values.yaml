# Each feature brings only its own Kubernetes rights. docs/reference/permissions.md lists them, and the cloud's.

# This cluster's name. On GCP it marks the VMs that the cluster owns.
clusterName: ""

image:
  # Set this to where you pushed the image.
  repository: nodetide
  # Empty: the chart's appVersion. A digest wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The start of every object's name. Empty: made from the release's name.
fullnameOverride: ""

# Empty: as the platform sets it. EKS does so with IRSA and with Pod Identity.
awsRegion: ""

# Log what would be done, and write nothing anywhere.
dryRun: false

# When a machine goes regardless, delete a pod that a budget holds, in time for it to stop.
deleteBlockedPods: true

# More flags for both processes, without their dashes: {taint-node: true, log-level: debug}.
# A list repeats the flag. docs/reference/commands.md has them all.
flags: {}

webhook:
  # Post a message for each interruption, to this URL or to the one in a Secret.
  url: ""
  urlSecret: { name: "", key: webhookurl }
  # The message's Go template.
  templateConfigMap: { name: "", key: template }

# Confines each agent to its own node, and the controller to what its features need. Needs Kubernetes 1.30.
admissionPolicy:
  enabled: true

agent:
  enabled: true
  # mark:  marks and cordons its Node, and the controller drains. It has no rights over pods. If no
  #        controller does, a NoExecute taint empties the node before the machine goes.
  # drain: drains its own node. Its token can then evict any pod, and read every pod's spec.
  # label: labels its Node, and ignores interruptions.
  # auto:  mark; but drain if no controller finishes drains, or if the two processes' flags
  #        would drain differently. docs/how-to/install.md lists those.
  mode: auto
  labels: true
  # A termination hook to keep alive during a drain and then complete. This alone needs an IAM role.
  completeLifecycleHook: ""
  flags: {}
  # Off the host's network, EC2 instances need a metadata hop limit of 2.
  hostNetwork: true
  # On the host's network these must be free on every node.
  ports: { probes: 9770, metrics: 9771 }
  serviceAccount: { create: true, name: "", annotations: {} }
  resources:
    requests: { cpu: 10m, memory: 64Mi }
    limits: { memory: 192Mi }
  priorityClassName: system-node-critical
  # Where it may run. It always tolerates the taints that it sets itself.
  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - { key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, hybrid] }
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 25% }
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

controller:
  enabled: true
  # Label every Node with its instance id, lifecycle and NodeGroup.
  labels: true
  # all:  tags, size, warm pools and recovery, as far as each NodeGroup asks for them.
  # tags: tags alone, with no rights over pods.
  # none: NodeGroups are not served.
  nodeGroups: all
  # Finish the drain of an agent that only marks, or that has died. It has no effect without such agents.
  finishDrains: true
  # Tags for every AWS NodeGroup.
  defaultTags: {}
  # Make a NodeGroup for each Auto Scaling group that matches: ["asg:tag=KEY,KEY=VALUE"].
  autoDiscovery: []
  # What you pay, where that is not the list price, as in the file of --prices:
  #   {prices: {m5.large: 0.081}, discounts: {default: 20%}}
  prices: {}
  # Act on the interruptions and lifecycle hooks that this SQS queue reports.
  queueUrl: ""
  # For GCP groups with "join: BootstrapToken": allows making and deleting join tokens in kube-system.
  bootstrapTokens: false
  # For groups with "disruption.startBeforeEvict": allows relabelling pods, and reading Deployments and Services.
  startBeforeEvict: false
  # Serve cluster-autoscaler's externalgrpc provider, through the Service NAME-externalgrpc.
  externalgrpc:
    enabled: false
    # A Secret with tls.crt, tls.key and ca.crt, for mutual TLS.
    tlsSecret: ""
    # Plain text instead: whoever reaches the port can remove nodes.
    insecure: false
  # Have Cluster API replace Spot Machines on GCP.
  clusterApi:
    enabled: false
    # The kubeconfig of the cluster that has the Machines. Without one, this cluster.
    kubeconfigSecret: { name: "", key: value }
    # The Machines' namespace. Empty: all.
    namespace: ""
  # Read-only, on the pod's loopback address: reach it with "kubectl port-forward".
  dashboard: true
  flags: {}
  replicas: 2
  ports: { probes: 8080, metrics: 9092, dashboard: 8090, externalgrpc: 8086 }
  # IRSA: annotations: {eks.amazonaws.com/role-arn: ARN}
  # GKE Workload Identity: annotations: {iam.gke.io/gcp-service-account: EMAIL}
  # EKS Pod Identity needs no annotation.
  serviceAccount: { create: true, name: "", annotations: {} }
  # For a few hundred nodes. At 5,000 nodes, request 1Gi.
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 2Gi }
  priorityClassName: system-cluster-critical
  # Do not tolerate every taint: it must be able to move off a node that it is draining.
  tolerations:
    - { key: CriticalAddonsOnly, operator: Exists }
    # With every worker gone, it must still run to bring one back.
    - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
  nodeSelector:
    kubernetes.io/os: linux
  # Empty: replicas prefer different nodes, and nodes that are not Spot.
  affinity: {}
  topologySpreadConstraints: []
  podDisruptionBudget: true
  podLabels: {}
  podAnnotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

monitoring:
  # These three need the Prometheus operator's CRDs.
  serviceMonitor: false
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  grafanaDashboard: false
  # For all four, so that Prometheus and Grafana select them.
  labels: {}
