import { isManaged } from "../../api/node-group.ts";
import type { Power } from "../../cloud/provider.ts";
import { isMember, type Machine } from "../../inventory/inventory.ts";
import { NODES } from "../../kube/resources.ts";
import { eachOf } from "../../runtime/collections.ts";
import { type GroupMarks, needsParkedTaint, patchGroupMarks } from "./node-marks.ts";
import type { Pass } from "./pass.ts";
import { replacementsFor } from "./replacements.ts";

/** So that a large group's first labelling does not hold up its sizing. */
const PER_PASS = 200;

/** Brings each Node's marks to what `marksOf` gives, the nodes in flux first. */
export async function markNodes(pass: Pass, marksOf: (machine: Machine) => GroupMarks): Promise<void> {
  const { kube, cache, signal, dryRun } = pass.term;
  const due = pass.machines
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

/** `power` is a fresh reading of the machines that the group no longer lists. */
export async function keepNodesMarked(pass: Pass, power: ReadonlyMap<string, Power>): Promise<void> {
  const { group, term, timings } = pass;
  const managed = isManaged(group);
  if (!managed && !term.labelNodes) return;
  const now = Date.now();
  const replacementOf = replacementsFor(pass, now);
  await markNodes(pass, (machine) => {
    const { id, state, since = now } = machine;
    const detached =
      state === "gone" && now - since > timings.settleMs && (!managed || power.get(id) === "on");
    if (detached) return {};
    return {
      group: group.metadata.name,
      replacement: replacementOf(machine),
      parked: managed && needsParkedTaint(machine, now),
      leaving: !isMember(machine) || machine.removal !== undefined,
    };
  });
}
