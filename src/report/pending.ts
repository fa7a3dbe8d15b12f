import { isSized, type NodeGroup } from "../api/node-group.ts";
import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf } from "../api/pods.ts";
import { remember } from "../planner/memo.ts";
import { compareText } from "../planner/order.ts";
import type { PodVerdict } from "../planner/types.ts";
import { type Pending, POD_VERDICTS, type Refusal } from "./model.ts";
import type { Survey } from "./survey.ts";
import { timestamp } from "./words.ts";

export type Outlook = Pick<Pending, "verdict" | "why" | "groups">;

export const whyNotSized = (group: NodeGroup): string =>
  isSized(group)
    ? "the controller has not yet taken it up"
    : "nodetide does not size it: its spec has neither autoscaling nor replicas";

/** The planner speaks only for the groups that it is given. */
function refusalsOf({ groups }: Survey, planned: Refusal[]): Refusal[] {
  return groups.map(({ group }) => {
    const { name } = group.metadata;
    return planned.find((refusal) => refusal.group === name) ?? { group: name, why: whyNotSized(group) };
  });
}

export function outlookOf(survey: Survey, verdict: PodVerdict | undefined): Outlook {
  const say = (why: string, groups: Refusal[] = []): Outlook => ({
    verdict: verdict?.kind ?? "unknown",
    why,
    groups,
  });
  switch (verdict?.kind) {
    case "fits":
      return say("it fits a node that is there, and waits for the scheduler");
    case "upcoming":
      return say(`a machine is on its way in ${verdict.group}`);
    case "grow":
      return say(`${verdict.group} is about to grow for it`);
    case "ignored":
      return say(`no group grows for it: it ${verdict.why}`);
    case "unplaceable":
      return survey.groups.length > 0
        ? say("no node has room, and no group can help", refusalsOf(survey, verdict.groups))
        : say("no node has room, and there is no NodeGroup that could grow");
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

/** Those that nothing will help come first. */
export function reportPending(survey: Survey): Pending[] {
  const pods = survey.pods?.unschedulable ?? [];
  const verdicts = pods.length > 0 ? survey.plans?.up().pods : undefined;
  const outlooks = new Map<PodVerdict | undefined, { outlook: Outlook; text: string }>();
  const entries = new Map<string, Pending>();
  for (const pod of pods) {
    const verdict = verdicts?.get(keyOf(pod));
    const { outlook, text } = remember(outlooks, verdict, () => {
      const made = outlookOf(survey, verdict);
      return { outlook: made, text: JSON.stringify(made) };
    });
    const workload = workloadOf(pod);
    const entry = remember(entries, workload + text, (): Pending => ({ workload, pods: [], ...outlook }));
    const created = timestamp(pod.metadata.creationTimestamp);
    entry.pods.push(keyOf(pod));
    if (created && (!entry.since || created < entry.since)) entry.since = created;
  }
  const rank = ({ verdict }: Pending): number => POD_VERDICTS.indexOf(verdict);
  return [...entries.values()].sort((a, b) => rank(a) - rank(b) || compareText(a.workload, b.workload));
}
