import { Cluster } from "./cluster.ts";
import { needsRoom, whyUnmodelled } from "./demand.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf } from "./queue.ts";
import type { Snapshot } from "./types.ts";

/**
 * Whether a node's workload pods fit on the nodes that are usable now, once those of the other leaving
 * nodes have theirs. False where that cannot be shown.
 */
export function fitsElsewhere(snapshot: Snapshot, nodeName: string): boolean {
  const own = snapshot.pods.filter((pod) => pod.spec?.nodeName === nodeName && needsRoom(pod));
  if (own.length === 0) return true;
  const cluster = new Cluster({ ...snapshot, leaving: new Set([...snapshot.leaving, nodeName]) });
  const residents = own.map((pod) => cluster.admit(pod));
  if (residents.some(whyUnmodelled)) return false;
  const packer = new Packer([...cluster.nodes.values()]);
  pack(
    queueOf(
      cluster,
      cluster.displaced.filter(({ pod }) => pod.spec?.nodeName !== nodeName),
    ),
    packer,
  );
  return pack(queueOf(cluster, residents), packer).length === 0;
}
