import type { Registry } from "prom-client";
import type { ClusterCache } from "../cluster/cluster-cache.ts";
import type { GroupRecords } from "../cluster/records.ts";
import type { KubeClient } from "../kube/client.ts";
import type { EventRecorder } from "../kube/events.ts";
import type { Log } from "../runtime/log.ts";
import type { Clock } from "../runtime/time.ts";
import type { Terminator } from "../termination/terminator.ts";
import type { CloudAccess } from "./access.ts";
import type { PriceBook } from "./price-book.ts";

/** What every replica has, leader or not. */
export interface ReplicaContext {
  /** Empty when not set. */
  clusterName: string;
  dryRun: boolean;
  /** Whether to label Nodes that nothing else requires us to label. */
  labelNodes: boolean;
  log: Log;
  clock: Clock;
  kube: KubeClient;
  events: EventRecorder;
  cache: ClusterCache;
  records: GroupRecords;
  prices: PriceBook;
  registry: Registry;
  /** Cloud writes are refused unless this replica leads. */
  access: CloudAccess;
  signal: AbortSignal;
}

/** Valid while this replica leads. Afterwards `signal` aborts, and `kube` and `records` refuse to write. */
export interface LeaderContext extends ReplicaContext {
  terminator: Terminator;
  /** Why this replica must size no group, where it leads without a Lease. */
  noLease?: string;
}
