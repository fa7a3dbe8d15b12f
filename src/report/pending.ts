import { CONDITIONS, failing } from "../api/conditions.ts";
import { isArriving, isSized, type NodeGroup } from "../api/node-group.ts";
import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf } from "../api/pods.ts";
import { remember } from "../planner/memo.ts";
import { compareText } from "../planner/order.ts";
import type { PodResult } from "../planner/types.ts";
import { groupBy } from "../runtime/collections.ts";
import { someOf } from "../runtime/words.ts";
import { type Pending, POD_VERDICTS, type Refusal } from "./model.ts";
import { type ClusterState, unreadGroups } from "./state.ts";
import { someGroups, timestamp } from "./words.ts";

type PodForecast = Pick<Pending, "verdict" | "why" | "groups">;

/** More entries than this that are alike, in one namespace, become one. */
const MAX_ALIKE = 20;

export function whyNotSized(group: NodeGroup): string {
  if (!isSized(group)) return "nodetide does not size it: its spec has neither autoscaling nor replicas";
  const fault = group.status?.conditions?.find(({ status }) => status === "False");
  return fault?.message ?? "no controller has written its status";
}

/** The conditions that, when false, may keep a group from launching a machine. */
const LAUNCHING = [CONDITIONS.found, CONDITIONS.template, CONDITIONS.launches, CONDITIONS.sized];
/** These say nothing about launches. */
const HARMLESS = new Set(["CannotShrink", "Paused"]);

function launchFaultsOf(group: NodeGroup): string[] {
  const conditions = LAUNCHING.flatMap((type) => failing(group, type) ?? []);
  const messages = conditions.filter(({ reason }) => !HARMLESS.has(reason)).map(({ message }) => message);
  return isSized(group) ? messages.concat(group.status?.limits?.cannotGrow ?? []) : [];
}

/** What to add to the news that a group grows, where it may well not. */
export function doubtAbout({ groups }: ClusterState, name: string): string {
  const [fault] = groups.flatMap(({ group }) => (group.metadata.name === name ? launchFaultsOf(group) : []));
  return fault ? `, but that group has a fault: ${fault}` : "";
}

const hasTemplate = ({ status }: NodeGroup): boolean => Boolean(status?.templates?.length);

/** The planner answers only for the groups that it is given, and names a fault only where the pod would fit. */
function refusalOf(group: NodeGroup, planned: string | undefined): Refusal {
  const { name } = group.metadata;
  const fault = launchFaultsOf(group).find((one) => !planned || !hasTemplate(group) || one.includes(planned));
  return fault
    ? { group: name, why: fault, fault: true }
    : { group: name, why: planned ?? whyNotSized(group) };
}

/** A broken group that would hold the pod says the most. One whose machines are unknown refuses every pod. */
function refusalsOf(
  { groups }: ClusterState,
  planned: Refusal[],
): Record<"cause" | "other" | "maybe", Refusal[]> {
  const reasons = new Map(planned.map(({ group, why }) => [group, why]));
  const sorted: ReturnType<typeof refusalsOf> = { cause: [], other: [], maybe: [] };
  for (const { group } of groups) {
    const refusal = refusalOf(group, reasons.get(group.metadata.name));
    const broken = hasTemplate(group) ? sorted.cause : sorted.maybe;
    (refusal.fault ? broken : sorted.other).push(refusal);
  }
  return sorted;
}

function forecastWithNoRoom(cluster: ClusterState, planned: Refusal[]): PodForecast {
  const { cause, other, maybe } = refusalsOf(cluster, planned);
  const groups = [...cause, ...other, ...maybe];
  const named = (refusals: Refusal[]): string => someOf(refusals.map(({ group }) => group));
  if (cause.length > 0) {
    const why = `no node has room, and ${named(cause)}, which could hold it, cannot launch machines`;
    return { verdict: "unplaceable", why, groups };
  }
  const unread = unreadGroups(cluster).filter(isSized);
  if (unread.length > 0) {
    const why = `no node has room, and whether ${someGroups(unread)} would grow for it cannot be worked out from here`;
    return { verdict: "unknown", why, groups };
  }
  // A group of fixed size has no template until one of its machines has joined.
  const starting = cluster.groups.flatMap(({ group, machines }) =>
    isSized(group) && !hasTemplate(group) && launchFaultsOf(group).length === 0 && machines.some(isArriving)
      ? group
      : [],
  );
  if (starting.length > 0) {
    const why = `no node has room, and whether a machine that is starting in ${someGroups(starting)} will hold it is not known until that has joined`;
    return { verdict: "unknown", why, groups };
  }
  const lack = groups.length > 0 ? "no group can help" : "there is no NodeGroup that could grow";
  const unless =
    maybe.length > 0 ? `; ${named(maybe)} cannot launch machines, and what those would hold is unknown` : "";
  return { verdict: "unplaceable", why: `no node has room, and ${lack}${unless}`, groups };
}

export function forecastOf(cluster: ClusterState, result: PodResult | undefined): PodForecast {
  const say = (why: string): PodForecast => ({ verdict: result?.kind ?? "unknown", why, groups: [] });
  switch (result?.kind) {
    case "fits":
      return say("it fits a node that is there, and waits for the scheduler");
    case "upcoming":
      return say(
        `a machine ${cluster.dryRun ? "would come" : "is on its way"} in ${result.group}${doubtAbout(cluster, result.group)}`,
      );
    case "grow":
      return say(
        `${result.group} ${cluster.acting ? "is about to" : "would"} grow for it${doubtAbout(cluster, result.group)}`,
      );
    case "ignored":
      return say(`no group grows for it: it ${result.why}`);
    case "unplaceable":
      return forecastWithNoRoom(cluster, result.groups);
    default:
      return say("the scheduler found no node, and what a group could do cannot be worked out from here");
  }
}

export function workloadNameOf(pod: Pod): string {
  const owner = controllerOf(pod);
  const hash = pod.metadata.labels?.["pod-template-hash"];
  // A Deployment is better known than its ReplicaSet.
  const name = hash && owner?.name.endsWith(`-${hash}`) ? owner.name.slice(0, -hash.length - 1) : owner?.name;
  return keyOf({ metadata: { name: name ?? pod.metadata.name, namespace: pod.metadata.namespace } });
}

/** An entry's namespace and reasons, less the names and amounts that differ from pod to pod. */
function groupingKey({ pods: [pod = ""], why, groups }: Pending): string {
  const [namespace, name = ""] = pod.split("/");
  const reasons = [why, ...new Set(groups.map((refusal) => refusal.why))].join("\n");
  const words = reasons.split(/[ \n]/).filter((word) => !/\d/.test(word) && !word.includes(`-${name}`));
  return `${namespace} ${words.join(" ")}`;
}

function sharedStart(a: string, b: string): string {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return a.slice(0, length);
}

/** Thousands of bare pods, of Jobs, or of replicas with a volume each, become one entry. */
function folded(entries: Pending[]): Pending[] {
  const [first] = entries;
  if (!first || entries.length <= MAX_ALIKE) return entries;
  const workloads = [...new Set(entries.map(({ workload }) => workload))];
  const differs = ({ why, groups }: Pending): boolean =>
    why !== first.why || groups.some((refusal, index) => refusal.why !== first.groups[index]?.why);
  return [
    {
      ...first,
      workload: workloads.length > 1 ? `${workloads.reduce(sharedStart)}*` : first.workload,
      pods: entries.flatMap(({ pods }) => pods),
      since: entries.flatMap(({ since }) => since ?? []).sort()[0],
      why: entries.some(differs) ? `${first.why} (as for ${first.pods[0]}; the others are alike)` : first.why,
    },
  ];
}

/** Those that nothing will help come first, then the largest. */
export function reportPending(cluster: ClusterState): Pending[] {
  const pods = cluster.pods?.unschedulable ?? [];
  const results = pods.length > 0 ? cluster.plans?.up().pods : undefined;
  const forecasts = new Map<PodResult | undefined, { forecast: PodForecast; text: string }>();
  const entries = new Map<string, Pending>();
  for (const pod of pods) {
    const result = results?.get(keyOf(pod));
    const { forecast, text } = remember(forecasts, result, () => {
      const made = forecastOf(cluster, result);
      return { forecast: made, text: JSON.stringify(made) };
    });
    const workload = workloadNameOf(pod);
    const entry = remember(entries, workload + text, (): Pending => ({ workload, pods: [], ...forecast }));
    const created = timestamp(pod.metadata.creationTimestamp);
    entry.pods.push(keyOf(pod));
    if (created && (!entry.since || created < entry.since)) entry.since = created;
  }
  const rank = ({ verdict }: Pending): number => POD_VERDICTS.indexOf(verdict);
  return [...groupBy([...entries.values()], groupingKey).values()]
    .flatMap(folded)
    .sort(
      (a, b) => rank(a) - rank(b) || b.pods.length - a.pods.length || compareText(a.workload, b.workload),
    );
}
