// Samples a group's newest nodes, separating what they joined with from later manual changes.

import type { NodeTemplate } from "../api/node-group.ts";
import type { NodeSample } from "../api/node-sample.ts";
import type { Node } from "../api/objects.ts";
import { INSTANCE_TYPE } from "../api/well-known-labels.ts";
import { parseQuantity } from "../planner/quantity.ts";
import { isDevice, templateFromNode } from "../planner/template.ts";
import { shortHash } from "../runtime/hash.ts";

const KEPT = 3;
/** The API server records which client wrote each field last. These are the interactive ones. */
const BY_HAND = /^(kubectl|k9s|curl|Mozilla)\b/;

export interface Observation {
  /** The Ready nodes of the present launch settings. */
  nodes: readonly Node[];
  /** Whether a node that has no sample yet has only just joined. */
  isNew(node: Node): boolean;
  now: number;
}

const createdAt = ({ metadata }: Node): number => Date.parse(metadata.creationTimestamp ?? "") || 0;

const digestOf = (node: Node): string => shortHash(JSON.stringify(templateFromNode(node)), 8);

function isSetByHand({ metadata }: Node, ...path: string[]): boolean {
  return (metadata.managedFields ?? []).some(
    ({ manager = "", fieldsV1 }) =>
      BY_HAND.test(manager) &&
      path.reduce((fields, name) => Object(fields)[`f:${name}`], fieldsV1) !== undefined,
  );
}

/** A device plugin comes late, and reports none while it restarts or its devices fail. */
function allocatableOf(node: Node, before: NodeSample | undefined): Record<string, string> {
  const amount = (text = "-1"): number => parseQuantity(text) ?? 0;
  const changed = Object.entries(node.status?.allocatable ?? {}).filter(([name, text]) => {
    if (["capacity", "allocatable"].some((part) => isSetByHand(node, "status", part, name))) return false;
    const known = before?.allocatable[name];
    return known === undefined || (isDevice(name) && amount(text) > amount(known));
  });
  return { ...before?.allocatable, ...Object.fromEntries(changed) };
}

function sampleOf(node: Node, before: NodeSample | undefined, { isNew, now }: Observation): NodeSample {
  const { labels, taints } = templateFromNode(node);
  const all = Object.entries(labels);
  const byHand = all.filter(([key]) => isSetByHand(node, "metadata", "labels", key));
  const joinTaints = isSetByHand(node, "spec", "taints") ? [] : taints;
  return {
    uid: node.metadata.uid,
    digest: digestOf(node),
    createdAt: createdAt(node),
    seenAt: before?.seenAt ?? now,
    instanceType: labels[INSTANCE_TYPE],
    labels: { ...before?.labels, ...Object.fromEntries(all.filter((label) => !byHand.includes(label))) },
    handLabels: byHand.length > 0 ? Object.fromEntries(byHand) : undefined,
    taints,
    joinTaints: before || !isNew(node) ? before?.joinTaints : joinTaints,
    allocatable: allocatableOf(node, before),
  };
}

/** Newest first. `readWhole` gives a Node with its `managedFields`, and is asked only for one that has changed. */
export async function updateSamples(
  samples: readonly NodeSample[],
  observation: Observation,
  readWhole: (node: Node) => Promise<Node | undefined>,
): Promise<NodeSample[]> {
  const known = new Map(samples.map((sample) => [sample.uid, sample]));
  const live = new Map(observation.nodes.map((node) => [node.metadata.uid, node]));
  const ages = new Map([
    ...samples.map((sample) => [sample.uid, sample.createdAt] as const),
    ...observation.nodes.map((node) => [node.metadata.uid, createdAt(node)] as const),
  ]);
  // Creation times are in whole seconds. Of two that tie, the one that we saw later is the newer.
  const seenAt = (uid: string): number => known.get(uid)?.seenAt ?? observation.now;
  const isTie = (uid: string, at: number): boolean =>
    !known.has(uid) && samples.length === KEPT && at === samples.at(-1)?.createdAt;
  const newest = [...ages]
    .filter(([uid, at]) => !isTie(uid, at))
    .sort(([a, atA], [b, atB]) => atB - atA || seenAt(b) - seenAt(a))
    .slice(0, KEPT);
  const updated = newest.map(async ([uid]) => {
    const [before, node] = [known.get(uid), live.get(uid)];
    if (!node) return before && { ...before, leftAt: before.leftAt ?? observation.now };
    if (before?.digest === digestOf(node)) return { ...before, leftAt: undefined };
    const whole = await readWhole(node);
    return whole?.metadata.uid === uid ? sampleOf(whole, before, observation) : before;
  });
  return (await Promise.all(updated)).filter((sample) => sample !== undefined);
}

/** The template's labels that a young node may yet get. Not one that it has lost, nor any if it joined unseen. */
export function labelsToCome(
  node: Node,
  template: NodeTemplate,
  samples: NodeSample[] = [],
): Record<string, string> {
  const sample = samples.find(({ uid }) => uid === node.metadata.uid);
  if (!sample) return template.labels;
  const lacked = Object.entries(template.labels).filter(([key]) => !Object.hasOwn(sample.labels, key));
  return sample.joinTaints ? Object.fromEntries(lacked) : {};
}

/** A stored template of unknown origin can raise the cloud's estimate, but not lower it. */
export function sampleFromTemplate({ labels, allocatable }: NodeTemplate, now: number): NodeSample {
  const { cpu: _cpu, memory: _memory, ...rest } = allocatable;
  const times = { createdAt: 0, seenAt: now, leftAt: now };
  return {
    uid: "",
    digest: "",
    ...times,
    instanceType: labels[INSTANCE_TYPE],
    labels,
    taints: [],
    allocatable: rest,
  };
}
