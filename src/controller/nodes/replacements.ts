// The controller's side of replace-before-drain: what it tells whoever drains an interrupted node.

import { isArriving } from "../../api/node-group.ts";
import type { Node } from "../../api/objects.ts";
import { PROMISE_MS, REPLACED_AHEAD, type Replacement, replacementOf } from "../../api/replacement.ts";
import { launchesHeld } from "../../ledger/launch-backoff.ts";
import { viewCluster } from "../../cluster/snapshot.ts";
import { drainNotices, isStaying, type Machine } from "../../inventory/inventory.ts";
import { fitsElsewhere } from "../../planner/displaced.ts";
import type { Pass } from "../nodegroup/pass.ts";

/** Each check reads the whole cluster. With more nodes than this going at once, room is unlikely anyway. */
const MAX_CHECKS = 10;

function isReplacementComing({ machines, ledger }: Pass, now: number): boolean {
  const staying = machines.filter(isStaying);
  if (staying.some(isArriving)) return true;
  return ledger.target > staying.length && !launchesHeld(ledger, now);
}

/** The interrupted nodes whose pods have nowhere to go until a replacement is Ready. */
function worthHolding(pass: Pass, now: number): Set<string> {
  const waiting = pass.machines.flatMap(({ node, removal }) => {
    const replaced = removal?.reason === "Interrupted" && removal.extra && removal.step === "draining";
    return replaced && node && replacementOf(node)?.state !== "released" ? node.metadata.name : [];
  });
  if (waiting.length === 0 || !isReplacementComing(pass, now)) return new Set();
  if (waiting.length > MAX_CHECKS) return new Set(waiting);
  const { snapshot } = viewCluster(pass.term.cache, pass.term.records.list(), now);
  return new Set(waiting.filter((name) => !fitsElsewhere(snapshot, name)));
}

function promise(node: Node, now: number): Replacement {
  const standing = replacementOf(node);
  const holds = standing?.state === "promised" && Date.parse(standing.until) - now > PROMISE_MS * 0.7;
  return holds ? standing : { v: 1, state: "promised", until: new Date(now + PROMISE_MS).toISOString() };
}

/** Gives each machine's annotation. Undefined where the group replaces nothing. */
export function replacementsFor(pass: Pass, now: number): (machine: Machine) => Replacement | undefined {
  if (!pass.status.ledger || pass.group.spec.paused) return () => undefined;
  const held = worthHolding(pass, now);
  if (held.size > 0) pass.againIn(PROMISE_MS / 10);
  return ({ node }) => {
    if (!node) return undefined;
    if (held.has(node.metadata.name)) return promise(node, now);
    const interrupted = drainNotices(node).some(({ reason }) => REPLACED_AHEAD.has(reason));
    return { v: 1, state: interrupted ? "released" : "offered" };
  };
}
