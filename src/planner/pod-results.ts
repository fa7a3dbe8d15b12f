// What a scale-up says of each pending pod.

import { keyOf, type Pod } from "../api/objects.ts";
import { readyCondition } from "../inventory/inventory.ts";
import { MINUTE } from "../runtime/time.ts";
import type { Bin, PodInfo } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { createdAt } from "./demand.ts";
import { type GroupInfo, trialsOf } from "./group-info.ts";
import { remember } from "./memo.ts";
import { offerOf } from "./offer.ts";
import type { Run } from "./queue.ts";
import type { PodResult } from "./types.ts";

export interface Packed {
  cluster: Cluster;
  groupInfos: GroupInfo[];
  queue: Run[];
  ignored: { podInfo: PodInfo; why: string; until?: number }[];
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

export function resultsOf(packed: Packed): Map<string, PodResult> {
  const { cluster, groupInfos, queue, ignored } = packed;
  const byBin = new Map<Bin, PodResult>();
  for (const { group, id, bin } of groupInfos.flatMap((groupInfo) => groupInfo.machines)) {
    byBin.set(bin, id === undefined ? { kind: "grow", group } : { kind: "upcoming", group, machine: id });
  }
  const results = new Map<string, PodResult>();
  for (const { podInfo, why } of ignored) results.set(keyOf(podInfo.pod), { kind: "ignored", why });
  let listed: Set<string> | undefined;
  for (const run of queue) {
    let refused: PodResult | undefined;
    for (const { pod, bin } of run.podInfos) {
      if (pod.spec?.nodeName) continue;
      if (bin) results.set(keyOf(pod), byBin.get(bin) ?? fitOf(pod, bin, cluster.snapshot.now));
      else {
        listed ??= listedResources(packed);
        refused ??= refusalOf(groupInfos, run, listed);
        results.set(keyOf(pod), refused);
      }
    }
  }
  return results;
}

/** The resources that some node or template has. */
const listedResources = ({ cluster, groupInfos }: Packed): Set<string> =>
  new Set(
    [...cluster.nodes.values(), ...trialsOf(groupInfos)].flatMap(({ allocatable }) => [
      ...allocatable.keys(),
    ]),
  );

function refusalOf(groupInfos: readonly GroupInfo[], run: Run, listed: ReadonlySet<string>): PodResult {
  const device = run.need.requests.others.find(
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
