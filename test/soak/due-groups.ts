// Which groups a step reconciles. Reading all of them at every step would be most of a history's cost.

import { isDeepStrictEqual } from "node:util";
import { LABELS } from "../../src/api/marks.ts";
import { groupNamesOf } from "./script.ts";
import { HISTORY_LABEL, type Stage } from "./stage.ts";

/** Collects the groups whose spec, ledger or Nodes change. A Node without a label may be of any group of its history. */
export function changedGroups({ groups, nodes }: Stage): Set<string> {
  const names = new Set<string>();
  const essenceOf = (group) => [group?.metadata.uid, group?.metadata.generation, group?.status?.ledger];
  groups.onChange((group, previous) => {
    if (group && !isDeepStrictEqual(essenceOf(group), essenceOf(previous))) names.add(group.metadata.name);
  });
  nodes.onChange((node, previous) => {
    const { [LABELS.nodeGroup]: group, [HISTORY_LABEL]: history } = (node ?? previous).metadata.labels;
    for (const name of group ? [group] : groupNamesOf(history)) names.add(name);
  });
  return names;
}

/** Gives the groups whose machines have changed state since it was last asked, which a resync would show in 15 s. */
export function changedInCloud({ groups, instances, vms }: Stage): () => string[] {
  let known = new Map<string, string>();
  return () => {
    const before = known;
    known = new Map();
    const add = (group: string, state: string) => known.set(group, `${known.get(group)} ${state}`);
    for (const { group, id, lifecycleState } of instances()) add(group, id + lifecycleState);
    for (const { name, status } of vms()) add(name.replace(/-\w+$/, ""), name + status);
    return groups.list().flatMap(({ metadata: { name }, spec, status }) => {
      const key = spec.aws ? status?.cloudGroup : name;
      return known.get(key) === before.get(key) ? [] : name;
    });
  };
}
