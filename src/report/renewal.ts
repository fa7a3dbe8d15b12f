// How far a group has come in replacing its nodes, and what the rest wait for.

import { CONDITIONS } from "../api/conditions.ts";
import type { Removal, RemovalState } from "../api/ledger.ts";
import type { DueMachine, NodeGroup } from "../api/node-group.ts";
import { REPLACEMENT_METHODS } from "../disruption/methods.ts";
import { isMember, type Machine, nameOf } from "../inventory/inventory.ts";
import { formatDuration } from "../runtime/time.ts";
import type { RenewalReport, ReplacementReport } from "./model.ts";
import { timestamp } from "./words.ts";

const STEPS: Partial<Record<RemovalState, ReplacementReport["step"]>> = {
  Launching: "launching",
  Verifying: "verifying",
  Draining: "draining",
  Soaking: "soaking",
};

function describeSoak({ soakMs, healthySince }: Removal, successor: string): string {
  if (soakMs === undefined) return `drained, and kept until its pods are Ready on ${successor}`;
  const note = healthySince === undefined ? "; it is not healthy yet" : "";
  return `drained, and kept until ${successor} has been healthy for ${formatDuration(soakMs)}${note}`;
}

function describeProgress(removal: Removal, replacement: Machine | undefined): string {
  const isCanary = removal.soakMs !== undefined;
  const unnamed = isCanary ? "the canary" : "its replacement";
  const successor = replacement ? `${isCanary ? "the canary " : ""}${nameOf(replacement)}` : unnamed;
  switch (removal.state) {
    case "Launching":
      return `waiting for the cloud to launch ${successor}`;
    case "Verifying":
      if (replacement?.phase !== "Ready") return `waiting for ${successor} to become Ready`;
      if (removal.whyNoRoom) return `${successor} is Ready, but ${removal.whyNoRoom}`;
      return `${successor} is Ready; waiting for ${removal.usable ? "a turn to drain" : "its pods"}`;
    case "Draining":
      return `draining, now that ${successor} is Ready`;
    case "Soaking":
      return describeSoak(removal, successor);
    default:
      return "drained, and being terminated";
  }
}

/** Undefined unless the machine is being replaced, launch first. `machines` are its group's. */
export function reportReplacement(
  { id, node, removal }: Machine,
  machines: readonly Machine[],
): ReplacementReport | undefined {
  if (!removal?.launchFirst) return undefined;
  const { reason, why, state, soakMs, healthySince } = removal;
  const replacement = machines.find((one) => one.id === removal.replacement);
  const soaking = state === "Soaking" && soakMs !== undefined && healthySince !== undefined;
  return {
    id,
    node: node?.metadata.name,
    reason,
    why,
    step: STEPS[state] ?? "terminating",
    progress: describeProgress(removal, replacement),
    replacement: replacement && nameOf(replacement),
    canary: soakMs !== undefined,
    soakEndsAt: soaking ? timestamp(healthySince + soakMs) : undefined,
  };
}

/** The controller's word on a machine that is due. Its status lists only the first hundred. */
export const dueEntryOf = ({ status }: NodeGroup, { id, removal }: Machine): DueMachine | undefined =>
  removal ? undefined : status?.due?.find((one) => one.id === id);

export function whyDue(machine: Machine, group: NodeGroup, now: number): string | undefined {
  if (!isMember(machine) || machine.removal) return undefined;
  return REPLACEMENT_METHODS.map((method) => method.whyDue(machine, group, now)).find(Boolean);
}

/** Undefined for a group without `renewal` in which no node is being replaced. */
export function reportRenewal(group: NodeGroup, machines: Machine[], now: number): RenewalReport | undefined {
  const { conditions, ledger, outdated, due = [] } = group.status ?? {};
  const condition = conditions?.find(({ type }) => type === CONDITIONS.upToDate);
  const underWay = machines.flatMap((machine) => reportReplacement(machine, machines) ?? []);
  if (!ledger || !(condition || underWay.length + due.length > 0)) return undefined;
  const nodes = new Map(machines.map(({ id, node }) => [id, node?.metadata.name]));
  const waiting = machines.filter((machine) => whyDue(machine, group, now)).length;
  const moving = underWay.length > 0 || due.some(({ state }) => state === "Renewing");
  return {
    state: condition?.reason ?? (moving ? "Renewing" : (due[0]?.state ?? "Renewing")),
    message: condition?.message,
    outdated,
    toReplace: underWay.length + Math.max(waiting, due.length),
    underWay,
    due: due.map((entry) => ({ ...entry, node: nodes.get(entry.id) })),
  };
}
