// The log of a failed history.

import { isReadyPod } from "../../src/api/pods.ts";
import { isReady } from "../support/sandbox.ts";
import type { History } from "./history.ts";
import { HISTORY_LABEL } from "./stage.ts";

const json = JSON.stringify;

const describeNode = (node) =>
  [isReady(node) ? "Ready" : "NotReady", ...(node.spec.taints ?? []).map(({ key }) => key)].join(" ");

const describePod = (pod) =>
  [
    pod.spec.nodeName ?? "pending",
    isReadyPod(pod) && "Ready",
    pod.metadata.deletionTimestamp && "terminating",
    !pod.metadata.labels["pod-template-hash"] && "released",
  ]
    .filter(Boolean)
    .join(" ");

const problemsOf = ({ status }) => status?.conditions?.filter((one) => one.status !== "True") ?? [];
const describeProblems = (group) =>
  problemsOf(group)
    .map(({ type, reason }) => `${type}=${reason}`)
    .join(" ");

/** Notes each change to the history's Nodes, pods and NodeGroups. */
export function keepDiary(history: History): void {
  const { world, script } = history;
  const follow = (label: string, store, describe: (object) => string) =>
    store.onChange((current, previous) => {
      const { name, labels } = (current ?? previous).metadata;
      if (!name.startsWith(`${script.name}-`) && labels?.[HISTORY_LABEL] !== script.name) return;
      const text = current ? describe(current) : "deleted";
      if (!previous || text !== describe(previous)) history.note(`${label} ${name}: ${text}`);
    });
  follow("NODE", world.nodes, describeNode);
  follow("POD", world.pods, describePod);
  follow("LEDGER", world.groups, ({ status }) => json(status?.ledger) ?? "none");
  follow("FALSE", world.groups, describeProblems);
}

/** How things stand now. */
export function stateOf({ world, groups, workloads }: History): string[] {
  const pods = workloads.pods("load", "guarded");
  return [
    ...groups.flatMap((group) => {
      const { conditions, templates, ...status } = group.object()?.status ?? {};
      return [
        `GROUP ${group.script.name} ${json({ spec: group.object()?.spec, images: group.images })}`,
        `  status ${json(status)}`,
        ...problemsOf(group.object() ?? {}).map(
          ({ type, reason, message }) => `  ${type}=${reason}: ${message}`,
        ),
        ...group.fleet.members().map((member) => {
          const node = world.nodes.get(member.nodeName);
          const seen = node && { node: describeNode(node), annotations: node.metadata.annotations };
          return `  machine ${json({ ...member, image: group.imageOf(member)?.number, ...seen })}`;
        }),
      ];
    }),
    ...pods.map((pod) => `POD ${pod.metadata.name}: ${describePod(pod)}`),
  ];
}

export function logOf({ world, script, groups, checker, diary, failure }: History): string {
  const words = [script.name, "leader", ...groups.flatMap((group) => [...checker.of(group).seen])];
  const logged = world.logLines().filter((line) => words.some((word) => line.includes(word)));
  return [
    ...["", "== The script", json(script)],
    ...["", `== At the failure, ${failure.at}`, ...failure.state],
    ...["", "== What happened", ...[...diary, ...world.notes, ...logged].sort()],
  ].join("\n");
}
