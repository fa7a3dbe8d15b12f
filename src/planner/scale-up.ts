import { keyOf } from "../api/objects.ts";
import { sum } from "../runtime/collections.ts";
import { type Bin, type PodInfo, workloadsOn } from "./bin.ts";
import { CheapestMix, largestFirst } from "./cheapest-mix.ts";
import { Cluster } from "./cluster.ts";
import { delayOf, isUnschedulable, whyIgnored } from "./demand.ts";
import { Expander } from "./expander.ts";
import { type GroupInfo, groupInfosOf, trialsOf, upcomingBins } from "./group-info.ts";
import { spareShortfall, sparesLast } from "./headroom.ts";
import { remember } from "./memo.ts";
import { describeMinimum, describeSpare } from "./minimums.ts";
import { type NodePacking, packOntoNodes, returnTo } from "./node-packing.ts";
import { type Offer, offersFor } from "./offer.ts";
import { earliest } from "./order.ts";
import { Packer } from "./packer.ts";
import { type Packed, resultsOf } from "./pod-results.ts";
import { pack, queueOf, unpack } from "./queue.ts";
import { keepSpecimens } from "./specimens.ts";
import { finish, type Steps } from "./steps.ts";
import { standInsOf } from "./trials.ts";
import type { Growth, Snapshot, UpPlan } from "./types.ts";

/** Two are usual: one that grows, and one that finds nothing to add. */
const MAX_ITERATIONS = 8;

type Cause = "minimum" | "pods" | "zones" | "spare";

/** One plan's working state. */
interface Draft extends Packed {
  /** For each trial, the one whose estimates it shares. */
  standIns: Map<Bin, Bin>;
  /** Kept from one iteration to the next for as long as it holds. */
  onNodes: NodePacking | undefined;
  /** Why each group grows. */
  causes: Map<GroupInfo, Set<Cause>>;
}

function triage(cluster: Cluster): { wanted: PodInfo[]; ignored: Draft["ignored"] } {
  const { consolidating } = cluster.snapshot;
  const wanted = cluster.displaced.filter(({ pod }) => !consolidating?.has(pod.spec?.nodeName ?? ""));
  const ignored: Draft["ignored"] = [];
  for (const podInfo of cluster.pending) {
    if (!isUnschedulable(podInfo.pod)) continue;
    const why = whyIgnored(podInfo);
    const reason = why ? { why } : delayOf(podInfo.pod, cluster.snapshot.now);
    if (reason) ignored.push({ podInfo, ...reason });
    else wanted.push(podInfo);
  }
  return { wanted, ignored };
}

function grow(
  { causes }: Pick<Draft, "causes">,
  groupInfo: GroupInfo,
  cause: Cause,
  zone?: string,
): Bin | undefined {
  remember(causes, groupInfo, () => new Set()).add(cause);
  return groupInfo.grow(zone);
}

function growBy(draft: Pick<Draft, "causes">, groupInfo: GroupInfo, cause: Cause, count: number): void {
  for (let left = Math.min(count, groupInfo.allowance); left > 0; left--) grow(draft, groupInfo, cause);
}

/** Packs the queue, and returns whether that took more machines. */
function iterate(draft: Draft): boolean {
  const { cluster, groupInfos, standIns } = draft;
  const before = addedBy(groupInfos);
  const priced = groupInfos.some(({ group }) => group.templatePrices?.size);
  const nodes = sparesLast(cluster.nodes.values(), groupInfos);
  if (priced) draft.onNodes ??= packOntoNodes(draft.queue, nodes);
  const { idle = [], left: queue = draft.queue } = draft.onNodes ?? {};
  const packer = new Packer(nodes);
  const upcoming = sparesLast(upcomingBins(groupInfos), groupInfos);
  const accept = ({ groupInfo, zones }: Offer): Bin[] => {
    const bins = zones.flatMap(
      (zone, index) => grow(draft, groupInfo, index === zones.length - 1 ? "pods" : "zones", zone) ?? [],
    );
    packer.bins.push(...bins);
    return bins;
  };
  const cheapest = priced ? new CheapestMix(queue, groupInfos, standIns) : undefined;
  packer.bins.push(...upcoming);
  cheapest?.pack(
    [idle, upcoming].flatMap((bins) => sparesLast(largestFirst(bins), groupInfos)),
    packer,
    accept,
  );
  const expander = cheapest ?? new Expander(queue, standIns);
  pack(queue, packer, (run) => {
    const offer = expander.choose(offersFor(groupInfos, run), run);
    if (offer) accept(offer);
    return offer !== undefined;
  });
  for (const groupInfo of groupInfos) growBy(draft, groupInfo, "spare", spareShortfall(groupInfo));
  return addedBy(groupInfos) > before;
}

/** The nodes would take the same pods again, unless new machines have changed a rule or which nodes are spare. */
function startOver(draft: Draft, rulesChanged: boolean): void {
  if (rulesChanged || draft.groupInfos.some(({ group }) => group.spareNodes > 0)) draft.onNodes = undefined;
  if (draft.onNodes) returnTo(draft.onNodes);
  else unpack(draft.queue);
}

const addedBy = (groupInfos: readonly GroupInfo[]): number => sum(groupInfos, ({ added }) => added.length);

function growthOf({ group, added, machines }: GroupInfo, causes: ReadonlySet<Cause>): Growth {
  const loads = machines.filter(({ id }) => id === undefined).map(({ bin }) => workloadsOn(bin));
  const pods = sum(loads, ({ length }) => length);
  const [first] = loads.flatMap(([one]) => (one ? keyOf(one.pod) : [])).sort();
  const who = pods > 1 ? `${pods} pods, such as ${first},` : `pod ${first}`;
  const texts: Record<Cause, string> = {
    minimum: `the group is below its ${describeMinimum(group)}`,
    pods: pods > 0 ? `${who} ${pods > 1 ? "need" : "needs"} room` : "pending pods need room",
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
export function* planScaleUpInSteps(snapshot: Snapshot): Steps<UpPlan> {
  if (!hasWork(snapshot)) return { grow: [], pods: new Map() };
  keepSpecimens();
  const cluster = yield* Cluster.inSteps(snapshot);
  yield;
  const groupInfos = groupInfosOf(cluster);
  const causes: Draft["causes"] = new Map();
  for (const groupInfo of groupInfos)
    growBy({ causes }, groupInfo, "minimum", groupInfo.group.minSize - groupInfo.size);
  yield;
  const { wanted, ignored } = triage(cluster);
  const trials = trialsOf(groupInfos);
  const queue = queueOf(cluster, wanted, trials);
  const standIns = standInsOf(trials, queue);
  const draft: Draft = { cluster, groupInfos, causes, ignored, queue, standIns, onNodes: undefined };
  for (let count = 1, { revision } = cluster; iterate(draft) && count < MAX_ITERATIONS; count++) {
    yield;
    startOver(draft, revision !== cluster.revision);
    revision = cluster.revision;
  }
  return {
    grow: groupInfos.flatMap((groupInfo) => {
      const own = causes.get(groupInfo);
      return own ? [growthOf(groupInfo, own)] : [];
    }),
    pods: resultsOf(draft),
    recheckAt: earliest(ignored.map(({ until }) => until)),
  };
}

export const planScaleUp = (snapshot: Snapshot): UpPlan => finish(planScaleUpInSteps(snapshot));
