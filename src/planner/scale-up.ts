import { keyOf, type Pod } from "../api/objects.ts";
import { readyCondition } from "../inventory/inventory.ts";
import { MINUTE } from "../runtime/time.ts";
import type { Bin, PodInfo } from "./bin.ts";
import { CheapestMix, largestFirst, packOntoNodes } from "./cheapest-mix.ts";
import { Cluster } from "./cluster.ts";
import { createdAt, delayOf, isUnschedulable, whyIgnored } from "./demand.ts";
import { Expander } from "./expander.ts";
import { type GroupInfo, groupInfosOf, trialsOf, upcomingBins } from "./group-info.ts";
import { spareShortfall, sparesLast } from "./headroom.ts";
import { remember } from "./memo.ts";

import { describeMinimum, describeSpare } from "./minimums.ts";
import { type Offer, offerOf, offersFor } from "./offer.ts";

import { earliest } from "./order.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf, type Run } from "./queue.ts";
import type { Growth, PodResult, Snapshot, UpPlan } from "./types.ts";

/** Two are usual: one that grows, and one that finds nothing to add. */
const MAX_ITERATIONS = 8;

type Cause = "minimum" | "pods" | "zones" | "spare";

/** What the iterations so far have asked for, by group. */
interface Asked {
  zones: Map<string, string[]>;
  causes: Map<string, Set<Cause>>;
}

interface Iteration {
  cluster: Cluster;
  groupInfos: GroupInfo[];
  queue: Run[];
  ignored: { podInfo: PodInfo; why: string; until?: number }[];
  grew: boolean;
}

function triage(cluster: Cluster): { wanted: PodInfo[]; ignored: Iteration["ignored"] } {
  const wanted = [...cluster.displaced];
  const ignored: Iteration["ignored"] = [];
  for (const podInfo of cluster.pending.filter(({ pod }) => isUnschedulable(pod))) {
    const why = whyIgnored(podInfo);
    const reason = why ? { why } : delayOf(podInfo.pod, cluster.snapshot.now);
    if (reason) ignored.push({ podInfo, ...reason });
    else wanted.push(podInfo);
  }
  return { wanted, ignored };
}

function iterate(snapshot: Snapshot, asked: Asked): Iteration {
  const cluster = new Cluster(snapshot);
  const groupInfos = groupInfosOf(cluster, asked.zones);
  let grew = false;
  const grow = (groupInfo: GroupInfo, cause: Cause, zone?: string): Bin | undefined => {
    grew = true;
    asked.zones.set(groupInfo.group.name, groupInfo.added);
    remember(asked.causes, groupInfo.group.name, () => new Set()).add(cause);
    return groupInfo.grow(zone);
  };
  const growBy = (groupInfo: GroupInfo, cause: Cause, count: number): void => {
    for (let left = Math.min(count, groupInfo.allowance); left > 0; left--) grow(groupInfo, cause);
  };

  for (const groupInfo of groupInfos) growBy(groupInfo, "minimum", groupInfo.group.minSize - groupInfo.size);
  const { wanted, ignored } = triage(cluster);
  const queue = queueOf(cluster, wanted, trialsOf(groupInfos));
  const priced = groupInfos.some(({ group }) => group.templatePrices?.size);
  const nodes = sparesLast(cluster.nodes.values(), groupInfos);
  const idle = priced ? packOntoNodes(queue, nodes) : [];
  const packer = new Packer(nodes);
  const upcoming = sparesLast(upcomingBins(groupInfos), groupInfos);
  const accept = ({ groupInfo, zones }: Offer): Bin[] => {
    const bins = zones.flatMap(
      (zone, index) => grow(groupInfo, index === zones.length - 1 ? "pods" : "zones", zone) ?? [],
    );
    packer.bins.push(...bins);
    return bins;
  };
  const cheapest = priced ? new CheapestMix(queue, groupInfos) : undefined;
  packer.bins.push(...upcoming);
  cheapest?.pack(
    [idle, upcoming].flatMap((bins) => sparesLast(largestFirst(bins), groupInfos)),
    packer,
    accept,
  );
  const expander = cheapest ?? new Expander(queue);
  pack(queue, packer, (run) => {
    const offer = expander.choose(offersFor(groupInfos, run), run);
    if (offer) accept(offer);
    return offer !== undefined;
  });
  for (const groupInfo of groupInfos) growBy(groupInfo, "spare", spareShortfall(groupInfo));
  return { cluster, groupInfos, queue, ignored, grew };
}

/** The scheduler tries every waiting pod at least this often. */
const RETRY_MS = 5 * MINUTE;

const readyAt = new WeakMap<Bin, number>();

/** For a pod that fits a node that is there. If both are old, the scheduler knows of something that we do not. */
function fitOf(pod: Pod, bin: Bin, now: number): PodResult {
  const since = remember(readyAt, bin, () => Date.parse(readyCondition(bin.node).lastTransitionTime ?? ""));
  if (!(since + RETRY_MS < now && createdAt(pod) + RETRY_MS < now)) return { kind: "fits", node: bin.name };
  const why = `fits ${bin.name} by all that is modelled, yet the scheduler has not placed it: see its FailedScheduling event`;
  return { kind: "ignored", why };
}

function resultsOf(last: Iteration): Map<string, PodResult> {
  const { cluster, groupInfos, queue, ignored } = last;
  const byBin = new Map<Bin, PodResult>();
  for (const { group, id, bin } of groupInfos.flatMap((groupInfo) => groupInfo.machines)) {
    byBin.set(bin, id === undefined ? { kind: "grow", group } : { kind: "upcoming", group, machine: id });
  }
  const results = new Map<string, PodResult>();
  for (const { podInfo, why } of ignored) results.set(keyOf(podInfo.pod), { kind: "ignored", why });
  const listed = listedResources(last);
  for (const run of queue) {
    let refused: PodResult | undefined;
    for (const { pod, bin } of run.podInfos.filter((each) => !each.pod.spec?.nodeName)) {
      if (bin) results.set(keyOf(pod), byBin.get(bin) ?? fitOf(pod, bin, cluster.snapshot.now));
      else {
        refused ??= refusalOf(groupInfos, run, listed);
        results.set(keyOf(pod), refused);
      }
    }
  }
  return results;
}

/** The resources that some node or template has. */
const listedResources = ({ cluster, groupInfos }: Iteration): Set<string> =>
  new Set(
    [...cluster.nodes.values(), ...trialsOf(groupInfos)].flatMap(({ allocatable }) => [
      ...allocatable.keys(),
    ]),
  );

function refusalOf(groupInfos: readonly GroupInfo[], run: Run, listed: ReadonlySet<string>): PodResult {
  const device = run.need.requests.find(
    ({ name, unlimitedByDefault }) => name.includes("/") && !unlimitedByDefault && !listed.has(name),
  );
  const groups = groupInfos.map((groupInfo) => {
    const offer = offerOf(groupInfo, run);
    const why = typeof offer === "function" ? offer() : "waits for other pending pods to be placed first";
    const caveat =
      device && why.includes(device.name) ? " (a DeviceClass may supply it, but DRA is not modelled)" : "";
    return { group: groupInfo.group.name, why: why + caveat };
  });
  return { kind: "unplaceable", groups };
}

function growthOf({ group, added, machines }: GroupInfo, causes: ReadonlySet<Cause>): Growth {
  const pods = machines
    .flatMap(({ id, bin }) => (id === undefined ? bin.podInfos : []))
    .filter(({ shape }) => shape.movable)
    .map(({ pod }) => pod);
  const [first] = pods.map(keyOf).sort();
  const who = pods.length > 1 ? `${pods.length} pods, such as ${first},` : `pod ${first}`;
  const texts: Record<Cause, string> = {
    minimum: `the group is below its ${describeMinimum(group)}`,
    pods: pods.length > 0 ? `${who} ${pods.length > 1 ? "need" : "needs"} room` : "pending pods need room",
    zones: "the cloud fills the group's emptier zones before the one that is needed",
    spare: `the group keeps ${describeSpare(group)}`,
  };
  return {
    group: group.name,
    count: added.length,
    zones: added.filter(Boolean),
    why: [...causes].map((cause) => texts[cause]).join("; "),
  };
}

const hasWork = ({ groups, pods, leaving }: Snapshot): boolean =>
  leaving.size > 0 ||
  groups.some((group) => group.size < group.minSize || group.spareNodes > 0) ||
  pods.some(isUnschedulable);

/**
 * Packs waiting pods onto the nodes there are, then onto machines on their way, then onto new ones.
 * New machines shift the packing and the spread of pods, so it repeats with them counted as on their
 * way until it wants no more: that is what the next plan will see.
 */
export function planScaleUp(snapshot: Snapshot): UpPlan {
  if (!hasWork(snapshot)) return { grow: [], pods: new Map() };
  const asked: Asked = { zones: new Map(), causes: new Map() };
  let last = iterate(snapshot, asked);
  for (let count = 1; last.grew && count < MAX_ITERATIONS; count++) last = iterate(snapshot, asked);

  const grow = last.groupInfos.flatMap((groupInfo) => {
    const causes = asked.causes.get(groupInfo.group.name);
    return causes ? [growthOf(groupInfo, causes)] : [];
  });
  return { grow, pods: resultsOf(last), recheckAt: earliest(last.ignored.map(({ until }) => until)) };
}
