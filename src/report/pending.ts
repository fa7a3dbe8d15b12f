import { CONDITIONS, failing } from "../api/conditions.ts";
import { isSized, type NodeGroup } from "../api/node-group.ts";
import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf } from "../api/pods.ts";
import { remember } from "../planner/memo.ts";
import { compareText } from "../planner/order.ts";
import type { PodResult } from "../planner/types.ts";
import { groupBy } from "../runtime/collections.ts";
import { someOf } from "../runtime/words.ts";
import { type Pending, POD_VERDICTS, type Refusal } from "./model.ts";
import { type ClusterState, isUnread } from "./state.ts";
import { timestamp } from "./words.ts";

export type Forecast = Pick<Pending, "verdict" | "why" | "groups">;

/** More entries than this that are alike, in one namespace, become one. */
const MAX_ALIKE = 20;

export function whyNotSized(group: NodeGroup): string {
  if (!isSized(group)) return "nodetide does not size it: its spec has neither autoscaling nor replicas";
  const fault = group.status?.conditions?.find(({ status }) => status === "False");
  return fault?.message ?? "no controller has written its status";
}

/** The planner answers only for the groups that it is given. */
function refusalsOf({ groups }: ClusterState, planned: Refusal[]): Refusal[] {
  const byGroup = new Map(planned.map((refusal) => [refusal.group, refusal]));
  // A group with no cloud group refuses every pod, so its reason says the least about this one.
  const rankOf = (group: NodeGroup): number => Number(failing(group, CONDITIONS.found) !== undefined);
  return groups
    .toSorted((a, b) => rankOf(a.group) - rankOf(b.group))
    .map(({ group }) => {
      const { name } = group.metadata;
      return byGroup.get(name) ?? { group: name, why: whyNotSized(group) };
    });
}

function forecastWithNoRoom(cluster: ClusterState, planned: Refusal[]): Forecast {
  const groups = refusalsOf(cluster, planned);
  const unread = cluster.groups.flatMap(({ group }) =>
    isSized(group) && isUnread(group) ? group.metadata.name : [],
  );
  if (unread.length > 0) {
    const why = `no node has room, and whether ${someOf(unread)} would grow for it cannot be worked out from here`;
    return { verdict: "unknown", why, groups };
  }
  const lack = groups.length > 0 ? "no group can help" : "there is no NodeGroup that could grow";
  return { verdict: "unplaceable", why: `no node has room, and ${lack}`, groups };
}

export function forecastOf(cluster: ClusterState, result: PodResult | undefined): Forecast {
  const say = (why: string): Forecast => ({ verdict: result?.kind ?? "unknown", why, groups: [] });
  switch (result?.kind) {
    case "fits":
      return say("it fits a node that is there, and waits for the scheduler");
    case "upcoming":
      return say(`a machine ${cluster.dryRun ? "would come" : "is on its way"} in ${result.group}`);
    case "grow":
      return say(`${result.group} ${cluster.acting ? "is about to" : "would"} grow for it`);
    case "ignored":
      return say(`no group grows for it: it ${result.why}`);
    case "unplaceable":
      return forecastWithNoRoom(cluster, result.groups);
    default:
      return say("the scheduler found no node, and what a group could do cannot be worked out from here");
  }
}

function workloadOf(pod: Pod): string {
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
  const forecasts = new Map<PodResult | undefined, { forecast: Forecast; text: string }>();
  const entries = new Map<string, Pending>();
  for (const pod of pods) {
    const result = results?.get(keyOf(pod));
    const { forecast, text } = remember(forecasts, result, () => {
      const made = forecastOf(cluster, result);
      return { forecast: made, text: JSON.stringify(made) };
    });
    const workload = workloadOf(pod);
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
