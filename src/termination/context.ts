import type { Owner } from "../api/termination.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Log } from "../runtime/log.ts";
import type { Clock } from "../runtime/time.ts";
import type { PodLists } from "./pod-lists.ts";
import type { Policy } from "./policy.ts";
import type { Reporter } from "./reporter.ts";
import type { Slots } from "./slots.ts";
import type { Watches } from "./watches.ts";

/** What all the terminations of one process share. */
export interface Context {
  owner: Owner;
  kube: KubeClient;
  policy: Policy;
  watches: Watches;
  podLists: PodLists;
  reporter: Reporter;
  slots: Slots;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}
