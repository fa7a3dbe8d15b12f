import type { Held } from "./held.ts";
import type { Ledger, RenewalLedger } from "./ledger.ts";
import type { NodeGroupSpec } from "./node-group-spec.ts";
import type { NodeSample } from "./node-sample.ts";
import type { Metadata, Taint } from "./objects.ts";
import type { GroupPrices } from "./prices.ts";

export const PHASES = [
  "Warming",
  "Warm",
  "Launching",
  "Joining",
  "Ready",
  "Draining",
  "Failed",
  "Gone",
] as const;
export type Phase = (typeof PHASES)[number];

/** Each has a count in the status. */
export const COUNTED_PHASES = PHASES.filter((phase) => phase !== "Gone");

/** Asked for, and not yet Ready. */
export const ARRIVING: readonly Phase[] = ["Launching", "Joining"];

export const isArriving = ({ phase }: { phase: Phase }): boolean => ARRIVING.includes(phase);

/** What the cloud says of a machine, in words that fit both clouds. */
export type MachineState =
  /** On its way into a warm pool: new, or returning. */
  | "warming"
  | "warm"
  | "starting"
  | "running"
  /** The cloud is stopping or deleting it. */
  | "leaving"
  | "stopped"
  /** In the group but out of service, as on standby. Left alone. */
  | "aside"
  /** A Node names it, but the group no longer has it. */
  | "gone";

export interface CloudMachine {
  /** The instance id, or the VM's name. */
  id: string;
  providerId: string;
  zone: string;
  state: MachineState;
  /** The cloud's own word: `Warmed:Stopped`, `STAGING`. */
  cloudState: string;
  /** It is `starting`, has booted, and only a lifecycle hook keeps it from service. */
  inLaunchHook?: boolean;
  /** It is `warm` and has shut down, so its kubelet will register anew. */
  shutDown?: boolean;
  instanceType?: string;
  lifecycle?: string;
  /** When it entered this state, as far as is known. Epoch milliseconds. */
  since?: number;
  /** Present until it has joined: when it counts as failed. */
  joinBy?: number;
  /** It was launched while we watched its group, and could be expected to join this cluster. */
  seenLaunching?: boolean;
  /** It has no Node, and this is why that proves nothing. */
  doubt?: string;
  /** A Node that names no machine, and has this one's address. */
  possibleNode?: { name: string; ready: boolean };
  /** Read only where it has no Node. Not stored. */
  addresses?: string[];
  /** It had joined, and its Node was deleted at about `since`. */
  nodeDeleted?: boolean;
  /** The start-up taint that its Node has kept past `joinBy`. */
  startupTaint?: string;
  /** Its zone could not be listed, so this is what was last known of it. */
  unread?: boolean;
  /** Why the cloud group cannot do without it. */
  needed?: string;
  /** It is `warming`, but to be terminated. */
  leavingPool?: boolean;
  /** It is being started from the warm pool. */
  fromPool?: boolean;
  /** It was launched from a template that the group no longer uses. */
  outdated?: boolean;
  /** Someone else protects it from removal. */
  pinned?: boolean;
  /** How many units of the group's desired capacity it stands for, where that is not one. */
  weight?: number;
  /** From when we replace it, because the cloud would, or will at `endsAt`. Epoch milliseconds. */
  replaceAt?: number;
  endsAt?: number;
}

/** A machine's way from first sight to a usable Node. */
export interface Join {
  id: string;
  at: number;
  ms: number;
  warm: boolean;
}

export interface StatusCondition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** What a new node will look like. */
export interface NodeTemplate {
  labels: Record<string, string>;
  taints: Taint[];
  /** Quantities, as in a Node's status. */
  allocatable: Record<string, string>;
  /** Why a new node is taken to be no larger, where the group's machines differ. */
  sizeNote?: string;
  /** `ZONE/TYPE`, where the group chooses the type of each machine. */
  placement?: string;
}

/** A machine that is due to be replaced, and whose replacement has not begun. */
export interface DueMachine {
  id: string;
  /** The reason of the removal that it will get. */
  reason: string;
  why: string;
  /** `Renewing`: it waits for its turn. */
  state: "Renewing" | "OutsideWindow" | "Blocked" | "Halted";
  waitsFor: string;
}

export interface NodeGroupStatus extends Partial<Record<Lowercase<Exclude<Phase, "Gone">>, number>> {
  observedGeneration?: number;
  /** The object that this status was written for. One that is restored from a backup has another UID. */
  observedUid?: string;
  /** Machines in service or on their way. */
  replicas?: number;
  /** Of those that are `ready`, how many someone has cordoned. */
  cordoned?: number;
  outdated?: number;
  /** The first 100, blocked ones first. */
  due?: DueMachine[];
  /** US dollars, for the machines that are powered on. Absent where a price is unknown. */
  hourlyCost?: string;
  prices?: GroupPrices;
  /** The cloud has refused to give some price, in these words. */
  pricesRefused?: string;
  /** The size that the group is heading for. */
  targetSize?: number;
  /** Our bounds, within the cloud group's own. */
  minSize?: number;
  maxSize?: number;
  conditions?: StatusCondition[];
  /** The cloud group that this object, and no other, holds: on AWS, the Auto Scaling group's name. */
  cloudGroup?: string;
  /** Present once a machine of the group has had a Node here, with the cluster names that it carried then. */
  inCluster?: { names: string[] };
  /** The ids of the machines in service that have had a Node, divided by spaces. A Node can be deleted. */
  joinedIds?: string;
  /** Every machine that is not simply running behind a Node with this group's label. */
  machines?: CloudMachine[];
  /** The newest few nodes, which correct the cloud's word in `templates`. */
  samples?: NodeSample[];
  /** One for each zone, or for each placement with the smallest type first. */
  templates?: NodeTemplate[];
  /** The cloud's launch settings that `templates` describe. */
  shapeKey?: string;
  /** What the cloud group allows at present. */
  limits?: { cannotGrow?: string; cannotShrink?: string; rebalancesZones?: boolean; choosesZone?: boolean };
  /** The latest few, oldest first. */
  joins?: Join[];
  /** Nodes that could go, and since when. Epoch milliseconds. */
  unneeded?: Record<string, number>;
  /** Tag keys that nodetide set, and so may remove. */
  ownedTags?: string[];
  /** Keys that are gone from the group, and still to be removed from its instances. */
  staleInstanceTags?: string[];
  held?: Held;
  ledger?: Ledger;
  /** What `nodetide release` kept of the ledger, so that a controller that returns knows of a halt. */
  releasedRenewal?: RenewalLedger;
}

export interface NodeGroup {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
  spec: NodeGroupSpec;
  status?: NodeGroupStatus;
}

export const CLOUDS = ["aws", "gcp"] as const;
export type CloudName = (typeof CLOUDS)[number];

/** The spec has one field for each cloud, and exactly one is set. */
export const cloudOf = ({ spec }: NodeGroup): CloudName => CLOUDS.find((name) => spec[name]) ?? CLOUDS[0];

/** The cloud group's name, where the spec alone tells it. */
export const declaredCloudGroup = ({ spec }: NodeGroup): string | undefined => spec.aws?.autoScalingGroup;

export const declaresWarmPool = ({ spec }: NodeGroup): boolean => spec.aws?.warmPool !== undefined;

export const declaredTags = ({ spec }: NodeGroup): Record<string, string> => spec.aws?.additionalTags ?? {};

/** The object is being deleted, and asks for its VMs to go with it. */
export const isWindingDown = ({ metadata, spec }: NodeGroup): boolean =>
  metadata.deletionTimestamp !== undefined && spec.gcp?.deletionPolicy === "Delete";

/** The controller makes a kubeadm token for each new machine. */
export const usesBootstrapTokens = ({ spec }: NodeGroup): boolean => spec.gcp?.join === "BootstrapToken";

/** Whether nodetide decides, or relays, how many machines the group has. */
export const isSized = (group: NodeGroup): boolean =>
  group.spec.replicas !== undefined || group.spec.autoscaling !== undefined || isWindingDown(group);

/** Whether nodetide does more for the group than tag and label it. */
export const isManaged = (group: NodeGroup): boolean =>
  isSized(group) || group.spec.gcp !== undefined || declaresWarmPool(group);

/** Logged, and posted as a Kubernetes Event on the NodeGroup. */
export interface Event {
  reason: string;
  message: string;
  warning?: boolean;
}
