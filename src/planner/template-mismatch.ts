// A template can be wrong. A node that was added for a pod, and refuses it, shows that another would too.

import { placementKey } from "../api/placement.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
import { MINUTE } from "../runtime/time.ts";
import { AUTOSCALER_PREFIX } from "./annotations.ts";
import { type Bin, isIdle } from "./bin.ts";
import { createdAt } from "./demand.ts";
import type { Arrival, GroupInfo } from "./group-info.ts";
import { roomOf } from "./headroom.ts";
import { remember } from "./memo.ts";
import { fits, type Need, whyNot, whyNotNode } from "./need.ts";
import type { Run } from "./queue.ts";

interface Mismatch {
  /** The nodes that show it. If they were removed, the next plan would launch more of the same. */
  bins: Bin[];
  why: string;
}

/** A pod on a draining node has waited no longer than a drain lasts. */
const DRAIN_MS = 15 * MINUTE;
/** Nodes that came this close together were asked for together. */
const BATCH_MS = MINUTE;

/** The group's nodes that came after the run's next pod began to wait, newest first. */
function* arrivalsFor(groupInfo: GroupInfo, { podInfos, placed }: Run): Generator<Arrival> {
  const pod = podInfos[placed]?.pod;
  if (!pod) return;
  const since = pod.spec?.nodeName ? Math.max(createdAt(pod), groupInfo.now - DRAIN_MS) : createdAt(pod);
  for (const arrival of groupInfo.arrivals) {
    if (!(arrival.at >= since)) return;
    yield arrival;
  }
}

const isUnused = ({ bin, wasIdle }: Arrival): boolean => wasIdle && bin.open && isIdle(bin);

export const unusedSince = (groupInfo: GroupInfo, run: Run): Bin[] =>
  [...arrivalsFor(groupInfo, run)].filter(isUnused).map(({ bin }) => bin);

/** Whether the node was expected to suit. One with no zone label may have been meant for any zone. */
function wasExpectedToSuit({ trials }: GroupInfo, need: Need, bin: Bin): boolean {
  const zone = zoneOf(bin.labels);
  const placement = placementKey({ zone, instanceType: bin.labels[INSTANCE_TYPE] });
  const expected = zone
    ? [trials.get(placement) ?? trials.get(zone) ?? trials.get("")]
    : [...trials.values()];
  return expected.some((trial) => trial && fits(need, trial));
}

const emptied = new WeakMap<Bin, Bin>();

/** Why the node would refuse the pod even with no workload on it. */
function whyUseless(need: Need, arrival: Arrival): string | undefined {
  const { bin } = arrival;
  const subject = `its new node ${bin.name}`;
  if (bin.node?.spec?.unschedulable) return `cannot use ${subject}, which is cordoned`;
  if (isUnused(arrival)) return whyNot(need, bin, subject);
  const empty = remember(emptied, bin, () => ({
    ...bin,
    free: roomOf(bin),
    ports: bin.podInfos.flatMap(({ shape }) => (shape.movable ? [] : shape.ports)),
    volumes: undefined,
  }));
  return whyNotNode(need, empty, subject);
}

const hasStatusTaint = ({ taints }: Bin): boolean =>
  taints.some(({ key }) => key.startsWith(`status-taint.${AUTOSCALER_PREFIX}`));

/**
 * One unused node is proof enough. It takes two if they are in use, cordoned or under a status taint, as that may
 * affect one alone. A node that suits outweighs those that came with it or before it.
 */
export function mismatch(groupInfo: GroupInfo, run: Run): Mismatch | undefined {
  const useless: (Arrival & { why: string })[] = [];
  let outweighedUntil = Number.NEGATIVE_INFINITY;
  for (const arrival of arrivalsFor(groupInfo, run)) {
    if (!wasExpectedToSuit(groupInfo, run.need, arrival.bin)) continue;
    const why = whyUseless(run.need, arrival);
    if (!why) {
      outweighedUntil = arrival.at + BATCH_MS;
      break;
    }
    useless.push({ ...arrival, why });
  }
  const standing = useless.filter(({ at }) => at > outweighedUntil);
  const enough = standing.find((each) => isUnused(each) && !hasStatusTaint(each.bin));
  if (enough) return { bins: [enough.bin], why: enough.why };
  const [first, second] = standing;
  return first && second && { bins: [first.bin, second.bin], why: first.why };
}
