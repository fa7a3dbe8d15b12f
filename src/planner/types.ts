import type { NodeTemplate } from "../api/node-group.ts";
import type {
  Budget,
  CsiNode,
  DaemonSet,
  Namespace,
  Node,
  Pod,
  StorageClass,
  Volume,
  VolumeClaim,
} from "../api/objects.ts";

export type { NodeTemplate };

export interface PlanGroup {
  name: string;
  /** Machines that count: Ready, or on their way. */
  size: number;
  minSize: number;
  maxSize: number;
  priority: number;
  /** Pool members that can be started now. */
  warm: number;
  spareNodes: number;
  /** The schedule that each of these comes from, if one does. */
  raisedBy?: { minSize?: string; spareNodes?: string };
  /** One for each zone, or each placement. Empty when nothing is known of the group's machines. */
  templates: NodeTemplate[];
  /** The hourly price of a new machine, by the zone of its template. A missing price is unknown, never free. */
  templatePrices?: ReadonlyMap<string, number>;
  /** The placements whose room is an estimate, as no node has shown it. */
  estimated?: ReadonlySet<string>;
  /** The hourly price of each of its Nodes, by name. */
  nodePrices?: ReadonlyMap<string, number>;
  /** Whether its nodes may be replaced by cheaper ones, and it may launch those. */
  consolidates?: boolean;
  /** Some of its nodes are Spot machines, whose prices move. */
  hasSpot?: boolean;
  /** If false, the cloud picks the zone with the fewest machines. */
  choosesZone: boolean;
  /** Whether the cloud replaces machines to even out its zones. If unset, it does unless `choosesZone`. */
  rebalancesZones?: boolean;
  /** Its Ready Nodes, by name. */
  nodes: string[];
  /** Machines on their way: asked for, booting, or registered but not yet usable. */
  upcoming: { id: string; zone?: string; instanceType?: string; nodeName?: string }[];
  /** Why it may not grow now, such as a back-off or a pause. */
  cannotGrow?: string;
  /** Why it may not shrink now. */
  cannotShrink?: string;
  /**
   * When a launch last failed, so that every usable group is tried before one is repeated. It outranks
   * `priority`: leave it out once the failure is old enough to forget.
   */
  lastFailedAt?: number;
  scaleDownAfterMs: number;
  scaleDownUtilizationPercent: number;
  /** How many more nodes with pods may start to drain now. */
  drainSlots: number;
  /** Why none may, where that is not for other drains. */
  whyNoDrains?: string;
}

/** Objects are immutable: a changed object is a new one, so results may be cached by identity. */
export interface Snapshot {
  now: number;
  /** Every Node but those of pool members and of machines that are off. */
  nodes: readonly Node[];
  pods: readonly Pod[];
  daemonSets: readonly DaemonSet[];
  budgets: readonly Budget[];
  namespaces: readonly Namespace[];
  volumeClaims: readonly VolumeClaim[];
  volumes: readonly Volume[];
  storageClasses: readonly StorageClass[];
  csiNodes: readonly CsiNode[];
  groups: readonly PlanGroup[];
  /** Nodes being drained. They take no pods, and the pods still on them need room elsewhere. */
  leaving: ReadonlySet<string>;
  /** Of those, the ones whose pods have places planned, so that no machine is added for them. */
  consolidating?: ReadonlySet<string>;
  /** Nodes that a consolidation has filled, with nothing changed since. Their pods are not moved again. */
  filled?: ReadonlySet<string>;
  /** Nodes that must stay for a reason that only the caller knows, by name. */
  exempt?: ReadonlyMap<string, string>;
  /** Whether the pod's drain starts its replacement first, and so draws nothing from this budget. */
  sparesBudget?: (pod: Pod, budget: Budget) => boolean;
}

export const EMPTY_SNAPSHOT: Snapshot = {
  now: 0,
  nodes: [],
  pods: [],
  daemonSets: [],
  budgets: [],
  namespaces: [],
  volumeClaims: [],
  volumes: [],
  storageClasses: [],
  csiNodes: [],
  groups: [],
  leaving: new Set(),
};

export type PodResult =
  /** It fits a node that is there; the scheduler has yet to place it. */
  | { kind: "fits"; node: string }
  | { kind: "upcoming"; group: string; machine: string }
  | { kind: "grow"; group: string }
  | { kind: "ignored"; why: string }
  | { kind: "unplaceable"; groups: { group: string; why: string }[] };

export interface Growth {
  group: string;
  count: number;
  /** The zone, or placement, that the plan assumed for each new machine. */
  zones: string[];
  why: string;
}

export interface UpPlan {
  grow: Growth[];
  /** For each pod that the scheduler found unschedulable, by `namespace/name`. */
  pods: Map<string, PodResult>;
  /** When to plan again even if nothing changes. */
  recheckAt?: number;
}

export type NodeResult =
  | { kind: "keep"; why: string }
  | { kind: "waiting"; since: number; until: number; why: string }
  | { kind: "remove"; since: number; empty: boolean; why: string };

export interface DownPlan {
  /** For each Node in a group's `nodes`. All those marked `remove` can go together. */
  nodes: Map<string, NodeResult>;
  recheckAt?: number;
}
