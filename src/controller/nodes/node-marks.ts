// What a Node carries because of the group that it is in.

import { ANNOTATIONS, LABELS, MACHINE_OFF_TAINT, RESERVED_TAINT, TAINTS } from "../../api/marks.ts";
import type { Node, Taint } from "../../api/objects.ts";
import type { Replacement } from "../../api/replacement.ts";
import { drainNotices, isParked, isPooled, isUp, type Machine } from "../../inventory/inventory.ts";
import type { Patch } from "../../kube/client.ts";
import { someOf } from "../../runtime/words.ts";

const PARKED: Taint = { key: TAINTS.parked, effect: "NoSchedule" };
const OUTDATED: Taint = { key: TAINTS.outdated, effect: "PreferNoSchedule" };

const isMachineOffTaint = ({ key, value }: Taint): boolean =>
  key === MACHINE_OFF_TAINT.key && value === MACHINE_OFF_TAINT.value;

export interface GroupMarks {
  group?: string;
  replacement?: Replacement;
  /** The machine is in the warm pool, or not yet back in service. */
  parked?: boolean;
  /** It goes soon, in a roll, a consolidation or a scale-down. */
  outdated?: boolean;
  /** A consolidation is under way, so the taint that steers its pods may stay. */
  steering?: boolean;
  /** Taints that a removal has set may stay. */
  leaving?: boolean;
}

export function needsParkedTaint(machine: Machine, now: number): boolean {
  const { node, joinBy = now } = machine;
  if (isPooled(machine)) return true;
  if (!node || !isParked(node)) return false;
  // Until its agent wakes and lifts the pool's notice, an untainted Node would seem to drain and cause another launch.
  const waking = now < joinBy && drainNotices(node).some(({ reason }) => reason === "Lifecycle");
  return !isUp(machine) || waking;
}

export const describeOpenPool = (nodes: readonly Node[]): string =>
  `In a warm pool, and now open to pods: ${someOf(nodes.map(({ metadata }) => metadata.name))}. Cordon them.`;

/** Send it with the resourceVersion. */
export function patchReserved({ spec }: Node, wanted: boolean): Patch | undefined {
  const others = spec?.taints?.filter(({ key }) => key !== TAINTS.reserved) ?? [];
  if (wanted === others.length < (spec?.taints?.length ?? 0)) return undefined;
  return { spec: { taints: wanted ? [...others, RESERVED_TAINT] : others } };
}

/** The patch that leaves exactly these marks. It lists every taint, so send it with the resourceVersion. */
export function patchGroupMarks(
  node: Node,
  { group, replacement, parked, outdated, steering, leaving }: GroupMarks,
): Patch | undefined {
  const { labels = {}, annotations = {} } = node.metadata;
  const metadata: Record<string, unknown> = {};
  if (labels[LABELS.nodeGroup] !== group) metadata.labels = { [LABELS.nodeGroup]: group ?? null };
  const text = replacement && JSON.stringify(replacement);
  if (annotations[ANNOTATIONS.replacement] !== text) {
    metadata.annotations = { [ANNOTATIONS.replacement]: text ?? null };
  }

  const present = node.spec?.taints ?? [];
  const kept = present.filter((taint) => {
    if (taint.key === TAINTS.parked) return parked;
    if (taint.key === TAINTS.outdated) return outdated;
    if (taint.key === TAINTS.reserved) return steering;
    return leaving || !isMachineOffTaint(taint);
  });
  const wanted = [parked && PARKED, outdated && OUTDATED].flatMap((taint) => taint || []);
  const added = wanted.filter((taint) => !kept.some(({ key }) => key === taint.key));
  if (kept.length < present.length || added.length > 0)
    return { metadata, spec: { taints: [...kept, ...added] } };
  return Object.keys(metadata).length > 0 ? { metadata } : undefined;
}
