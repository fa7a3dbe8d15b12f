// Every label, annotation, taint and finalizer that nodetide writes. All of them are stored formats.

export const LABELS = {
  instanceId: "nodetide.io/instance-id",
  lifecycle: "nodetide.io/lifecycle",
  nodeGroup: "nodetide.io/node-group",
  eksctlInstanceId: "alpha.eksctl.io/instance-id",
  eksctlLifecycle: "node-lifecycle",
  /** On a NodeGroup that the controller made for a discovered Auto Scaling group. */
  discovered: "nodetide.io/discovered",
  /** On a pod whose replacement starts first. It holds the `pod-template-hash` that was taken off. */
  releasedHash: "nodetide.io/pod-template-hash",
} as const;

export const ANNOTATIONS = {
  agentRecord: "nodetide.io/agent-retirement",
  controllerRecord: "nodetide.io/controller-retirement",
  replacement: "nodetide.io/replacement",
  /** On a Cluster API Machine that we have it replace. The value says what became of its VM. */
  machineLoss: "nodetide.io/loss",
  /** Set by a user, or by `nodetide replace`, on a Node that is to be replaced. */
  replace: "nodetide.io/replace",
  /** Beside `LABELS.releasedHash`: the pod's ReplicaSet, as `name/uid`. */
  releasedFrom: "nodetide.io/released-from",
} as const;

export const TAINTS = {
  /** Present while either record annotation is. */
  retiring: "nodetide.io/retiring",
  /** NoExecute. An agent that only marks sets it when its machine is about to go and no controller drains. */
  evicting: "nodetide.io/evicting",
  /** On the Node of a warm-pool member. */
  parked: "nodetide.io/parked",
  /** From when cluster-autoscaler hands a node over until the node is gone, or back in service. */
  removing: "nodetide.io/removing",
  /** `PreferNoSchedule` during a roll or a scale-down, so that evicted pods do not move to a node that is about to go too. */
  outdated: "nodetide.io/outdated",
  /** `PreferNoSchedule` during a consolidation, on a node whose room is planned for pods that have yet to move. */
  reserved: "nodetide.io/reserved",
} as const;

export const RESERVED_TAINT = { key: TAINTS.reserved, effect: "PreferNoSchedule" } as const;

/** Makes Kubernetes detach a node's volumes without waiting for its kubelet. The value tells ours from others'. */
export const MACHINE_OFF_TAINT = {
  key: "node.kubernetes.io/out-of-service",
  value: "nodetide",
  effect: "NoExecute",
} as const;

export const FINALIZER = "nodetide.io/release";

export const HOOKS = { launch: "nodetide-launch", terminate: "nodetide-terminate" } as const;
