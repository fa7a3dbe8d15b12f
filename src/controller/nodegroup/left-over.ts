// A release ends no machine, so it says which ones an unfinished command has left, and how to remove them.

import type { Removal } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import type { Node } from "../../api/objects.ts";
import { type ProviderId, parseProviderId } from "../../api/provider-id.ts";
import { rolledBack } from "../../disruption/methods/rolled-back.ts";
import { isUnsent, isWaitingToDrain } from "../../ledger/ledger.ts";
import { CLOUDS } from "../../providers/index.ts";
import { count } from "../../runtime/words.ts";

interface Extra {
  id: string;
  why: string;
}

/** Before the drain the new machine is the one too many, and from then on the old one. */
function extraOf(removal: Removal, hasBegun: boolean, nameOf: (id: string) => string): Extra | undefined {
  const { id, replacement, consolidation, reason, soakMs } = removal;
  if (consolidation && !hasBegun && consolidation.launch.length > 0) return undefined;
  if (reason === rolledBack.reason) return { id, why: "it was launched to replace a node that is kept" };
  if (!removal.launchFirst) return { id, why: "its removal had not finished" };
  if (!replacement) return { id, why: "a machine has been asked for in its place; wait until that is Ready" };
  if (isWaitingToDrain(removal)) return { id: replacement, why: `it was launched to replace ${nameOf(id)}` };
  const unproven = soakMs !== undefined && removal.state !== "Drained";
  const caveat = unproven ? ", which has yet to prove healthy; check that first" : "";
  return { id, why: `its pods were moving to ${nameOf(replacement)}${caveat}` };
}

/** The machines that a consolidation has launched, as far as the controller saw them come. */
function launchedIn({ status = {} }: NodeGroup): Extra[] {
  const { ledger: { launched } = {}, joins = [], machines = [] } = status;
  if (!launched) return [];
  const fresh = [
    ...joins.filter(({ at }) => at >= launched.at),
    ...machines.filter(({ joinBy }) => joinBy !== undefined),
  ];
  const why = "it was launched for a consolidation that had moved no pod";
  return [...new Set(fresh.map(({ id }) => id))].slice(0, launched.count).map((id) => ({ id, why }));
}

/** `all` are the cluster's groups as they were before the release, as a consolidation spans them. */
export function describeLeftOver(
  group: NodeGroup,
  all: readonly NodeGroup[],
  nodes: readonly Node[],
): string[] {
  const { ledger, machines = [] } = group.status ?? {};
  const hasBegun = all.some(({ status }) => status?.ledger?.removals.some((one) => one.consolidation?.begun));
  const nodeOf = (id: string): Node | undefined =>
    nodes.find(({ spec }) => parseProviderId(spec?.providerID)?.id === id);
  const machineOf = (id: string): ProviderId | undefined =>
    parseProviderId(nodeOf(id)?.spec?.providerID ?? machines.find((one) => one.id === id)?.providerId);
  const nameOf = (id: string): string => nodeOf(id)?.metadata.name ?? id;

  const extras = (ledger?.removals ?? []).flatMap(
    (one) => (one.surge && isUnsent(one) && extraOf(one, hasBegun, nameOf)) || [],
  );
  const unused = hasBegun ? [] : launchedIn(group);
  const lines = [...extras, ...unused].map(({ id, why }) => {
    const machine = machineOf(id);
    const commands = [
      ...(nodeOf(id) ? [`kubectl drain ${nameOf(id)} --ignore-daemonsets`] : []),
      ...(machine ? [CLOUDS[machine.cloud].removalCommand(machine)] : []),
    ];
    const how = commands.length > 0 ? ` To remove it:  ${commands.join(" && ")}` : "";
    return `${nameOf(id)} is left over: ${why}.${how}`;
  });
  const { launched, renewal } = ledger ?? {};
  if (launched && !hasBegun && unused.length < launched.count) {
    const machines = count(launched.count, "machine");
    lines.push(
      `A consolidation had asked for ${machines} here, and had moved no pod. The size was ${launched.from}.`,
    );
  }
  if (lines.length > 0) lines.push("A controller that starts again removes what the group does not need.");
  if (renewal?.halted)
    lines.push(
      `Its roll stays halted: ${renewal.halted.why}. Fix or revert the template, as new machines come from it.`,
    );
  return lines;
}
