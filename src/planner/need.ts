import type { Bin } from "./bin.ts";
import { describeFeature, missingFeature } from "./features.ts";
import {
  type HostPort,
  labelOf,
  type NodeRule,
  type Toleration,
  takenPort,
  unmetRule,
  untolerated,
} from "./node-rules.ts";
import type { PodRule } from "./pod-rules.ts";
import {
  describeRequest,
  formatAmount,
  listOf,
  type Request,
  type Requests,
  roomFor,
  shortOf,
  withMore,
} from "./resources.ts";
import type { SharedVolume } from "./storage.ts";

/** All that a pod asks of a node in one plan. Pods with the same need fit the same nodes. */
export interface Need {
  /** Tells apart the needs with one filter. */
  key: string;
  /** Equal for needs that the same nodes suit. */
  filter: string;
  priority: number;
  requests: Requests;
  /** Two of its requests, for quick comparisons. */
  cpu: number;
  memory: number;
  sharedVolumes: readonly SharedVolume[];
  nodeRules: readonly NodeRule[];
  features: readonly string[];
  /** The labels that its spread and pod affinity go by. A node that lacks one is refused. */
  topologyKeys: readonly string[];
  tolerations: readonly Toleration[];
  ports: readonly HostPort[];
  lastingRules: readonly PodRule[];
  /** Rules whose answer can turn to yes as other pods are placed. */
  shiftingRules: readonly PodRule[];
}

export function brokenRule(rules: readonly PodRule[], bin: Bin): PodRule | undefined {
  for (const rule of rules) if (!rule.allows(bin)) return rule;
  return undefined;
}

/** Whether the node is of a kind that the pod accepts, however full it is. */
export const suits = (need: Need, bin: Bin): boolean =>
  (need.nodeRules.length === 0 || !unmetRule(need.nodeRules, bin)) &&
  (bin.taints.length === 0 || !untolerated(need.tolerations, bin.taints)) &&
  !missingFeature(need.features, bin.node);

/** Its requests, with the shared volumes that this node has yet to attach. */
function requestsOn({ requests, sharedVolumes }: Need, bin: Bin): Requests {
  if (sharedVolumes.length === 0) return requests;
  return withMore(
    requests,
    sharedVolumes.flatMap(({ id, attachment }) => (bin.volumes?.get(id) ? [] : attachment)),
  );
}

export const lackOn = (need: Need, bin: Bin): Request | undefined => shortOf(requestsOn(need, bin), bin.free);

/** Everything but the shifting rules: placing more pods never turns this from no to yes. */
export const hasRoom = (need: Need, bin: Bin): boolean =>
  bin.open && !lackOn(need, bin) && suits(need, bin) && !clashes(need, bin);

/** Whether a pod that is there keeps it away. */
export const clashes = ({ ports, lastingRules }: Need, bin: Bin): boolean =>
  (ports.length > 0 && takenPort(ports, bin.ports) !== undefined) ||
  brokenRule(lastingRules, bin) !== undefined;

export const fits = (need: Need, bin: Bin): boolean =>
  hasRoom(need, bin) && !brokenRule(need.shiftingRules, bin);

/** Why the node's labels, taints, size or ports refuse the pod. `subject` is what to call the node. */
export function whyNotNode(need: Need, bin: Bin, subject: string): string | undefined {
  const rule = unmetRule(need.nodeRules, bin);
  if (rule) return `${rule.text}, which ${subject} does not match`;
  const taint = untolerated(need.tolerations, bin.taints);
  if (taint) {
    return `does not tolerate the taint ${taint.key}${taint.value ? `=${taint.value}` : ""}:${taint.effect} of ${subject}`;
  }
  const feature = missingFeature(need.features, bin.node);
  if (feature) return `${describeFeature(feature)}, which ${subject} does not declare`;
  const key = need.topologyKeys.find((each) => labelOf(bin.labels, each) === undefined);
  if (key) return `needs the label ${key} for its spread or pod affinity, which ${subject} lacks`;
  const short = lackOn(need, bin);
  if (short) {
    const free = bin.free.get(short.name);
    const has =
      free === undefined
        ? "is not known to have any"
        : `has ${formatAmount(short.name, Math.max(0, free))} free`;
    return `needs ${describeRequest(short)}, and ${subject} ${has}`;
  }
  const port = takenPort(need.ports, bin.ports);
  return port && `needs host port ${port.port}, which is taken on ${subject}`;
}

const brokenPodRule = (need: Need, bin: Bin): PodRule | undefined =>
  brokenRule(need.lastingRules, bin) ?? brokenRule(need.shiftingRules, bin);

export function whyNot(need: Need, bin: Bin, subject: string): string | undefined {
  const rule = brokenPodRule(need, bin);
  return whyNotNode(need, bin, subject) ?? (rule && `${rule.describe()}, which rules out ${subject}`);
}

/** What stops the pod on the nodes that come closest. It quotes no free amounts, which keep changing. */
export function whyNowhere(need: Need, bins: readonly Bin[]): string {
  const open = bins.filter((bin) => bin.open);
  if (open.length === 0) return "has no other node to go to";
  const matching = open.filter((bin) => !unmetRule(need.nodeRules, bin));
  if (matching.length === 0) {
    return `${need.nodeRules.map((rule) => rule.text).join(" and ")}, which no other node matches`;
  }
  const tolerable = matching.filter((bin) => !untolerated(need.tolerations, bin.taints));
  if (tolerable.length === 0) return "does not tolerate the taints of the other nodes";
  const suited = tolerable.filter((bin) => suits(need, bin));
  const feature = suited.length === 0 && missingFeature(need.features, tolerable[0]?.node);
  if (feature) return `${describeFeature(feature)}, which the other nodes do not declare`;
  const roomy = suited.filter((bin) => !lackOn(need, bin));
  if (roomy.length === 0) {
    const scarce = listOf(requestsOn(need, suited[0] as Bin)).find((request) =>
      suited.every((bin) => roomFor(request, bin.free) < request.amount),
    );
    return `needs ${(scarce ? [scarce] : listOf(need.requests)).map(describeRequest).join(" and ")}, which no other node has free`;
  }
  const closest = roomy.find((bin) => !takenPort(need.ports, bin.ports));
  if (!closest)
    return `needs host port ${need.ports.map(({ port }) => port).join(", ")}, which is taken elsewhere`;
  return `${brokenPodRule(need, closest)?.describe() ?? "needs room"}, which rules out the other nodes`;
}
