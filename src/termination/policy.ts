/** How this process drains. It is the same for every node. */
export interface Policy {
  /** Leave the pods to the controller, and wait for it to record that they are gone. */
  markOnly: boolean;
  /** With `markOnly`: set a NoExecute taint if the machine is about to go and no controller drains. */
  evictByTaint: boolean;
  cordonOnly: boolean;
  /** The effect of the termination handler's taint for each kind of event. Absent: no such taint. */
  handlerTaintEffect?: string;
  outOfServiceTaint: boolean;
  excludeFromLoadBalancers: boolean;
  loadBalancerDelayMs: number;
  volumeDetachTimeoutMs: number;
  ignoreDaemonSets: boolean;
  deleteLocalData: boolean;
  deleteBlockedPods: boolean;
  /** Absent: each pod's own. */
  podGraceSeconds?: number;
  /** A drain that takes longer is reported, and goes on. Zero: never. */
  overdueAfterMs: number;
  /** Absent: no limit. */
  maxDrains?: number;
  ownPod?: { name: string; namespace: string };
}
