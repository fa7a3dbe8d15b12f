import { keyOf } from "../../../api/objects.ts";
import type { Machine } from "./objects.ts";

const clusterOf = ({ metadata, spec }: Machine): string =>
  keyOf({ metadata: { namespace: metadata.namespace, name: spec.clusterName } });

const hasHealthyNode = ({ status }: Machine): boolean =>
  status?.conditions?.some(({ type, status }) => type === "NodeHealthy" && status === "True") ?? false;

/**
 * Which Machines are this cluster's. A management cluster has those of other clusters too, and each of
 * them looks lost from here: it has a VM, and we see no Node.
 */
export class Membership {
  readonly #clusterName: string;
  /** Clusters that one of our Nodes was seen to belong to. */
  readonly #proven = new Set<string>();

  constructor(clusterName: string) {
    this.#clusterName = clusterName;
  }

  select(machines: Machine[], hasNode: (machine: Machine) => boolean): Machine[] {
    for (const machine of machines.filter(hasNode)) this.#proven.add(clusterOf(machine));
    if (this.#proven.size > 0) return machines.filter((machine) => this.#proven.has(clusterOf(machine)));

    // With every Node lost only the name is left. A healthy Node that we cannot see belongs to another cluster of that name.
    const named = machines.filter(({ spec }) => spec.clusterName === this.#clusterName);
    return new Set(named.map(clusterOf)).size === 1 && !named.some(hasHealthyNode) ? named : [];
  }
}
