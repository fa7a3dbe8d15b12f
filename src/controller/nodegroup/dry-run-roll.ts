// A dry run keeps no removal, so it never gets past a roll's first step. This says what the whole roll would be.

import type { DueMachine, Event, NodeGroup } from "../../api/node-group.ts";
import { maxSurgeOf } from "../../disruption/budget.ts";
import type { Decision } from "../../disruption/decide.ts";
import { formatDuration } from "../../runtime/time.ts";
import { count } from "../../runtime/words.ts";

export function dryRunRoll(
  group: NodeGroup,
  { ledger, due, events }: Decision,
): Pick<Decision, "due" | "events"> {
  const starting = ledger.removals.filter(({ launchFirst }) => launchFirst);
  const first = starting.map(
    ({ id, reason, why }): DueMachine => ({
      id,
      reason,
      why,
      state: "Renewing",
      waitsFor: "a dry run starts no replacement",
    }),
  );
  const all = [...first, ...due];
  const inLine = all.filter(({ state }) => state === "Renewing");
  const { soakMs } = starting.find((one) => one.soakMs !== undefined) ?? {};
  const canary =
    soakMs === undefined ? "" : `, after one canary has been healthy for ${formatDuration(soakMs)}`;
  const pace = `${maxSurgeOf(group, ledger.target)} at a time${canary}`;
  const messages = [
    ...(inLine.length > 0 ? [`would replace ${count(inLine.length, "node")}, ${pace}.`] : []),
    ...due
      .filter(({ state }) => state !== "Renewing")
      .map(({ id, why, waitsFor }) => `${id} is due, as ${why}. It would stay because ${waitsFor}.`),
  ];
  return {
    due: all,
    events: [...events, ...messages.map((message): Event => ({ reason: "DryRun", message }))],
  };
}
