import { isManaged } from "../../api/node-group.ts";
import type { Power } from "../../inventory/cloud-group.ts";
import { isMember, isNodeReady, isPooled, type Machine } from "../../inventory/inventory.ts";
import { NODES } from "../../kube/resources.ts";
import { eachOf } from "../../runtime/collections.ts";
import { describeOpenPool, type GroupMarks, needsParkedTaint, patchGroupMarks } from "./node-marks.ts";
import type { Pass } from "../nodegroup/pass.ts";
import { replacementsFor } from "./replacements.ts";

/** So that a large group's first labelling does not hold up its sizing. */
const PER_PASS = 200;

/** Brings each Node's marks to what `marksOf` gives, the nodes in flux first. */
async function markNodes(
  pass: Pass,
  machines: Machine[],
  marksOf: (machine: Machine) => GroupMarks,
): Promise<void> {
  const { kube, cache, signal, dryRun } = pass.term;
  const due = machines
    .filter((machine) => machine.node && patchGroupMarks(machine.node, marksOf(machine)))
    .sort((a, b) => Number(a.phase === "Ready") - Number(b.phase === "Ready"));
  if (dryRun) return;
  if (due.length > PER_PASS) pass.againIn(0);
  await eachOf(due.slice(0, PER_PASS), 16, async (machine) => {
    const { node: known } = machine;
    if (!known) return;
    const marks = marksOf(machine);
    const node = await kube.update(
      NODES,
      known.metadata.name,
      (latest) =>
        latest.spec?.providerID === known.spec?.providerID ? patchGroupMarks(latest, marks) : undefined,
      { known, signal },
    );
    cache.nodes.observe(node);
  });
}

export const unmarkNodes = (pass: Pass, machines: Machine[]): Promise<void> =>
  markNodes(pass, machines, () => ({}));

/** On letting go. The taint cannot stay: nobody would lift it when the machine returns to service. */
export function warnOfOpenPool(pass: Pass): void {
  const open = pass.machines.flatMap((one) =>
    isPooled(one) && isNodeReady(one.node) && one.node ? one.node : [],
  );
  if (open.length > 0) pass.tell("PoolNodesOpen", describeOpenPool(open), true);
}

/** For longer than a listing can lag. */
const isUnlisted = ({ timings }: Pass, { state, since }: Machine, now: number): boolean =>
  state === "gone" && now - (since ?? now) > timings.settleMs;

/** A machine that the group no longer lists, and that a fresh reading shows to be on, has been detached. */
export function unmarkDetached(pass: Pass, power: ReadonlyMap<string, Power>): Promise<void> {
  const { now } = pass;
  return unmarkNodes(
    pass,
    pass.machines.filter((one) => isUnlisted(pass, one, now) && power.get(one.id) === "on"),
  );
}

export async function keepNodesMarked(pass: Pass): Promise<void> {
  const { group, term } = pass;
  const managed = isManaged(group);
  if (!managed && !term.labelNodes) return;
  const { now } = pass;
  const replacementOf = replacementsFor(pass, now);
  await markNodes(pass, pass.machines, (machine) => {
    // In a managed group, the label is what leads the sweep to a dead machine's Node.
    if (!managed && isUnlisted(pass, machine, now)) return {};
    return {
      group: group.metadata.name,
      replacement: replacementOf(machine),
      parked: managed && needsParkedTaint(machine, now),
      leaving: !isMember(machine) || machine.removal !== undefined,
    };
  });
}
