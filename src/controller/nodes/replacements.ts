// The annotation that makes the drain of an interrupted node wait for its replacement.

import { isArriving } from "../../api/node-group.ts";
import type { Node } from "../../api/objects.ts";
import { PROMISE_MS, REPLACED_AHEAD, type Replacement, replacementOf } from "../../api/replacement.ts";
import { viewCluster } from "../../cluster/snapshot.ts";
import { drainNotices, isStaying, type Machine } from "../../inventory/inventory.ts";
import { activeBackoff } from "../../ledger/launch-backoff.ts";
import { fitsElsewhere } from "../../planner/displaced.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { ledgerOf, type ReconcileState } from "../../providers/provider.ts";

type Context = Pick<LeaderContext, "cache" | "records">;

/** Each check reads the whole cluster. With more nodes than this going at once, room is unlikely anyway. */
const MAX_CHECKS = 10;

function isReplacementComing(state: ReconcileState): boolean {
  const ledger = ledgerOf(state);
  const staying = state.machines.filter(isStaying);
  if (staying.some(isArriving)) return true;
  return ledger.target > staying.length && !activeBackoff(ledger, state.now);
}

/** The interrupted nodes whose pods have nowhere to go until a replacement is Ready. */
function awaitingReplacement(state: ReconcileState, { cache, records }: Context): Set<string> {
  const waiting = state.machines.flatMap(({ node, removal }) => {
    const replaced = removal?.reason === "Interrupted" && removal.surge && removal.state === "Draining";
    return replaced && node && replacementOf(node)?.state !== "released" ? node.metadata.name : [];
  });
  if (waiting.length === 0 || !isReplacementComing(state)) return new Set();
  if (waiting.length > MAX_CHECKS) return new Set(waiting);
  const { snapshot } = viewCluster(cache, records.list(), state.now);
  return new Set(waiting.filter((name) => !fitsElsewhere(snapshot, name)));
}

function promise(node: Node, now: number): Replacement {
  const current = replacementOf(node);
  const isFresh = current?.state === "promised" && Date.parse(current.until) - now > PROMISE_MS * 0.7;
  return isFresh ? current : { v: 1, state: "promised", until: new Date(now + PROMISE_MS).toISOString() };
}

/** Gives each machine's annotation, which is undefined where the group replaces nothing. */
export function replacementsFor(
  state: ReconcileState,
  context: Context,
): { replacementOf(machine: Machine): Replacement | undefined; requeueAfterMs?: number } {
  if (!state.status.ledger || state.group.spec.paused) return { replacementOf: () => undefined };
  const awaiting = awaitingReplacement(state, context);
  return {
    requeueAfterMs: awaiting.size > 0 ? PROMISE_MS / 10 : undefined,
    replacementOf({ node }) {
      if (!node) return undefined;
      if (awaiting.has(node.metadata.name)) return promise(node, state.now);
      const interrupted = drainNotices(node).some(({ reason }) => REPLACED_AHEAD.has(reason));
      return { v: 1, state: interrupted ? "released" : "offered" };
    },
  };
}
