import type { NodeGroup } from "../api/node-group.ts";
import type { KubeEvent } from "../api/objects.ts";
import type { ClusterCache } from "../cluster/cluster-cache.ts";
import { storedInventory } from "../inventory/inventory.ts";
import type { Store } from "../kube/store.ts";
import type { TimelineEntry } from "../report/model.ts";
import {
  fromEvent,
  fromJoins,
  fromNode,
  KEPT_ENTRIES,
  timelineOf,
  type Undated,
} from "../report/timeline.ts";

const lastJoinOf = (group: NodeGroup | undefined): string => JSON.stringify(group?.status?.joins?.at(-1));

/**
 * Keeps the timeline whether or not anyone looks, since Nodes go, Events expire and a group forgets its joins.
 * It reads only the object that has changed.
 */
export class History {
  /** The last to be seen comes first. */
  #entries: Undated[] = [];

  constructor(cache: ClusterCache, events: Store<KubeEvent>[], signal: AbortSignal) {
    for (const store of events) store.onChange((event) => this.#add(event ? [fromEvent(event)] : []), signal);
    cache.nodes.onChange((node) => this.#add(node ? fromNode(node) : []), signal);
    for (const node of cache.nodes.list()) this.#add(fromNode(node));
    // A join is told with its Node's name, so the Nodes must be known first.
    void cache.nodes.ready.then(() => {
      const addJoins = (group: NodeGroup | undefined, previous?: NodeGroup): void => {
        if (group && lastJoinOf(group) !== lastJoinOf(previous))
          this.#add(fromJoins({ group, machines: storedInventory(group, cache, Date.now()) }));
      };
      cache.groups.onChange(addJoins, signal);
      for (const group of cache.groups.list()) addJoins(group);
    });
  }

  get timeline(): TimelineEntry[] {
    return timelineOf(this.#entries);
  }

  #add(entries: Undated[]): void {
    this.#entries.unshift(...entries);
    if (this.#entries.length > 2 * KEPT_ENTRIES) this.#entries = this.timeline;
  }
}
