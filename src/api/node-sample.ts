import type { Taint } from "./objects.ts";

/** One of a group's nodes, as a model for the next. Times are epoch milliseconds. */
export interface NodeSample {
  /** The Node's UID. */
  uid: string;
  /** Of the Node's labels, taints and resources, to tell when it must be read again. */
  digest: string;
  createdAt: number;
  /** When we first saw it Ready. */
  seenAt: number;
  /** When it stopped being Ready. The rest is as it was then. */
  leftAt?: number;
  instanceType?: string;
  /** Those that it came with, or that a program added. */
  labels: Record<string, string>;
  /** Those that a person added or changed. */
  handLabels?: Record<string, string>;
  taints: Taint[];
  /** Its taints as it joined. Present only if we saw it join. */
  joinTaints?: Taint[];
  /** As first seen, but for devices: the most that it has had of each. */
  allocatable: Record<string, string>;
}
