// The last resort of an agent that has no right over pods: Kubernetes deletes them for a NoExecute taint.

import { TAINTS } from "../api/marks.ts";
import type { Node } from "../api/objects.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Context } from "./context.ts";
import type { Entry } from "./entry.ts";
import { NodeView } from "./node-view.ts";
import { type Notice, toRecorded } from "./notice.ts";
import { type Timed, taintTime } from "./timing.ts";

interface Parts {
  notice: Notice & Timed;
  entry: Entry;
  node: Node;
  /** Dispatches "change" when the deadline moves. */
  changes: EventTarget;
}

/** Resolves once no controller drains the node, time is up, and the taint is set. Rejects when `signal` aborts. */
export async function evictByTaint(
  { notice, entry, node, changes }: Parts,
  context: Context,
  signal: AbortSignal,
): Promise<void> {
  const { clock, log } = context;
  const view = new NodeView(node, context, signal);
  const due = (latest: Node): number => taintTime(notice, entry.recordedOn(latest));
  const taints = [{ key: TAINTS.evicting, value: notice.reason, effect: "NoExecute" }];
  await keepTrying(`Tainting ${notice.nodeName}`, { log, signal }, async () => {
    for (;;) {
      await view.waitUntil(due, changes);
      // The watch may have missed a renewal, so the write itself asks again.
      const isDue = (latest: Node): boolean => due(latest) <= clock.now();
      await entry.add(toRecorded(notice, notice.since), { taints, labels: {} }, isDue);
      if (!entry.node) throw new Error("There is no such Node");
      if (isDue(entry.node)) return;
      view.observe(entry.node);
    }
  });
}
