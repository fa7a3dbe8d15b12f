// Gives the same cases to the planner and to kube-scheduler, and compares their answers for each pod and node.

import { keyOf, type Pod } from "../../../src/api/objects.ts";
import * as kinds from "../../../src/kube/resources.ts";
import { Cluster } from "../../../src/planner/cluster.ts";
import { whyIgnored } from "../../../src/planner/demand.ts";
import { fits } from "../../../src/planner/need.ts";
import { snapshot } from "../../../src/planner/testing/objects.ts";
import { trimNode, trimPod } from "../../../src/planner/trim.ts";
import type { Snapshot } from "../../../src/planner/types.ts";
import { backoffMs, sleep } from "../../../src/runtime/time.ts";
import { caseOf, namespacesOf, STORAGE_CLASSES } from "./cases.ts";
import { type Scheduler, startScheduler } from "./scheduler.ts";

/** Cases in the cluster at once. Both sides see them all, so they need not be wholly apart. */
const SLOTS = 25;
/** The scheduler may not yet have seen a node or a volume, so an answer that differs is asked for again. */
const TRIES = 8;

export interface Batch {
  seeds: number[];
  /** As the API server holds it, with the pods that were asked about. */
  given: Snapshot;
  /** The nodes that the scheduler accepts, by pod. */
  answers: Map<string, string[]>;
}

export interface Difference {
  pod: Pod;
  planner: string[];
  scheduler: string[];
}

export function differences({ given, answers }: Pick<Batch, "given" | "answers">): Difference[] {
  const cluster = new Cluster({ ...given, nodes: given.nodes.map(trimNode), pods: given.pods.map(trimPod) });
  const bins = [...cluster.nodes.values()];
  // The planner counts on no cordoned node, even for a pod that tolerates the cordon.
  const cordoned = new Set(given.nodes.filter(({ spec }) => spec.unschedulable).map(keyOf));
  return cluster.pending.flatMap((resident) => {
    const key = keyOf(resident.pod);
    const need = cluster.needOf(resident);
    const planner = whyIgnored(resident) ? [] : bins.filter((bin) => fits(need, bin)).map(({ name }) => name);
    const scheduler = answers
      .get(key)
      .filter((name) => !cordoned.has(name))
      .sort();
    return `${planner}` === `${scheduler}`
      ? []
      : { pod: given.pods.find((pod) => keyOf(pod) === key), planner, scheduler };
  });
}

export const describeDifference = ({ pod, planner, scheduler }: Difference): string =>
  [
    `${keyOf(pod)}: the planner accepts [${planner}], the scheduler [${scheduler}]`,
    `  ${pod.status.conditions[0].message}`,
    `  ${JSON.stringify({ labels: pod.metadata.labels, ...pod.spec })}`,
  ].join("\n");

const createAll = (kube, kind, objects) => Promise.all(objects.map((object) => kube.create(kind, object)));

async function settle(kube, { pod, status, terminating }) {
  const created = await kube.create(kinds.PODS, pod);
  if (status) return kube.patch(kinds.PODS, pod.metadata, { status }, { subresource: "status" });
  return terminating
    ? kube.request({ method: "DELETE", path: kinds.objectPath(kinds.PODS, pod.metadata) })
    : created;
}

async function runBatch(
  { kube, ask }: Scheduler,
  seeds: number[],
  fixtures: Partial<Snapshot>,
): Promise<Batch> {
  const cases = seeds.map(caseOf);
  const storage = cases.flatMap((each) => each.storage);
  const [nodes, csiNodes, volumes, volumeClaims] = await Promise.all([
    createAll(
      kube,
      kinds.NODES,
      cases.flatMap((each) => each.nodes),
    ),
    createAll(
      kube,
      kinds.CSI_NODES,
      cases.flatMap((each) => each.csiNodes),
    ),
    createAll(
      kube,
      kinds.VOLUMES,
      storage.flatMap(({ volume }) => volume ?? []),
    ),
    createAll(
      kube,
      kinds.VOLUME_CLAIMS,
      storage.map(({ claim }) => claim),
    ),
  ]);
  const residents = await Promise.all(
    cases.flatMap((each) => each.residents).map((each) => settle(kube, each)),
  );

  const asked = new Map<string, Pod>();
  const answers = new Map<string, string[]>();
  let open = cases.flatMap((each) => each.questions);
  for (let tries = 1; ; tries++) {
    for (const { pod, nodes } of await Promise.all(open.map(ask))) {
      asked.set(keyOf(pod), pod);
      answers.set(keyOf(pod), nodes);
    }
    const pods = [...residents, ...asked.values()];
    const given = snapshot({ ...fixtures, nodes, csiNodes, volumes, volumeClaims, pods, groups: [] });
    const differing = new Set(differences({ given, answers }).map(({ pod }) => keyOf(pod)));
    if (differing.size === 0 || tries === TRIES) return { seeds, given, answers };
    open = cases.flatMap((each) => each.questions).filter((each) => differing.has(keyOf(each)));
    await Promise.all(open.map(({ metadata }) => kube.delete(kinds.PODS, metadata)));
    await sleep(backoffMs(tries - 1, 100, 5000));
  }
}

async function clear({ kube }: Scheduler, { namespaces, volumeClaims }: Snapshot) {
  const deleteAll = (kind, namespace?: string) =>
    kube.request({
      method: "DELETE",
      path: kinds.collectionPath(kind, namespace),
      body: { gracePeriodSeconds: 0 },
    });
  await Promise.all(namespaces.map(({ metadata }) => deleteAll(kinds.PODS, metadata.name)));
  await Promise.all([
    ...[kinds.NODES, kinds.CSI_NODES, kinds.VOLUMES].map((kind) => deleteAll(kind)),
    ...volumeClaims.map(({ metadata }) => kube.delete(kinds.VOLUME_CLAIMS, metadata)),
  ]);
}

/** Runs `count` cases from the seed `first` on, a batch at a time, on a control plane of its own. */
export async function* batches(first: number, count: number): AsyncGenerator<Batch> {
  const scheduler = await startScheduler();
  try {
    const slots = Array.from({ length: Math.min(SLOTS, count) }, (_, slot) => slot);
    const fixtures = {
      namespaces: await createAll(scheduler.kube, kinds.NAMESPACES, slots.flatMap(namespacesOf)),
      storageClasses: await createAll(scheduler.kube, kinds.STORAGE_CLASSES, STORAGE_CLASSES),
    };
    for (let done = 0; done < count; done += SLOTS) {
      const seeds = slots.slice(0, count - done).map((slot) => first + done + slot);
      const batch = await runBatch(scheduler, seeds, fixtures);
      yield batch;
      if (done + SLOTS < count) await clear(scheduler, batch.given);
    }
  } finally {
    await scheduler.close();
  }
}
