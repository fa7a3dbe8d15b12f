// aws-node-termination-handler's names, which users' alerts, tolerations and templates already match.
import { MACHINE_OFF_TAINT } from "../api/marks.ts";
import type { TerminationReason } from "../api/termination.ts";

export const HANDLER = "aws-node-termination-handler";
export const EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers";
/** Set after a drain, with --enable-out-of-service-taint. Its value keeps the NodeGroup reconciler from removing it. */
export const OUT_OF_SERVICE = { ...MACHINE_OFF_TAINT, value: "nodeshutdown" };

interface Names {
  /** `.Kind` in a webhook template. */
  kind: string;
  eventReason: string;
  taint?: string;
}

const SPOT = { kind: "SPOT_ITN", eventReason: "SpotInterruption", taint: `${HANDLER}/spot-itn` };

export const HANDLER_NAMES: Record<TerminationReason, Names> = {
  SpotInterruption: SPOT,
  Preemption: SPOT,
  Rebalance: {
    kind: "REBALANCE_RECOMMENDATION",
    eventReason: "RebalanceRecommendation",
    taint: `${HANDLER}/rebalance-recommendation`,
  },
  Maintenance: {
    kind: "SCHEDULED_EVENT",
    eventReason: "ScheduledEvent",
    taint: `${HANDLER}/scheduled-maintenance`,
  },
  Lifecycle: {
    kind: "ASG_LIFECYCLE",
    eventReason: "ASGLifecycle",
    taint: `${HANDLER}/asg-lifecycle-termination`,
  },
  StateChange: { kind: "STATE_CHANGE", eventReason: "StateChange" },
  ScaleDown: { kind: "SCALE_DOWN", eventReason: "ScaleDown" },
};

/** `node_action` in the metrics, and the Event's reason. */
export const ACTIONS = {
  "pre-drain": "PreDrain",
  cordon: "Cordon",
  "cordon-and-drain": "CordonAndDrain",
  "post-drain": "PostDrain",
  uncordon: "Uncordon",
} as const;

export type Action = keyof typeof ACTIONS;
