import type { RecordedNotice } from "../api/termination.ts";
import { KubeError } from "../kube/errors.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Context } from "./context.ts";
import type { Entry } from "./entry.ts";
import { marksFor } from "./marks.ts";
import type { Notice } from "./notice.ts";

export interface Marking {
  /** Resolves when the drain may go ahead: to true, unless some marks were refused. */
  cleared: Promise<boolean>;
  /** Resolves when no write is in flight or to come. */
  ended: Promise<unknown>;
}

/** By an admission policy or a missing permission, as against an outage. */
const isRefusal = (error: unknown): boolean =>
  error instanceof KubeError && [400, 403, 422].includes(error.status);

/**
 * Records, taints and cordons in one write. If that is refused, the cordon alone lets the drain go ahead, as
 * does a machine that goes regardless, and the rest is tried again meanwhile.
 */
export function startMarking(
  { notice, entry, recorded }: { notice: Notice; entry: Entry; recorded(): RecordedNotice },
  { policy, reporter, log }: Context,
  signal: AbortSignal,
): Marking {
  let goAhead = (_whole: boolean): void => {};
  let wentAhead = false;
  const early = new Promise<boolean>((resolve) => {
    goAhead = resolve;
  });
  const marked = keepTrying(`Marking ${notice.nodeName}`, { log, signal }, async () => {
    try {
      await entry.add(recorded(), marksFor(notice, policy));
      return true;
    } catch (error) {
      if (wentAhead || !isRefusal(error) || !entry.node) throw error;
      reporter.acted("pre-drain", notice, entry.node, error);
      wentAhead = await entry.add(recorded(), { taints: [], labels: {} }).then(
        () => true,
        () => notice.forced,
      );
      if (wentAhead) goAhead(false);
      throw error;
    }
  });
  return { cleared: Promise.race([marked, early]), ended: marked.catch(() => {}) };
}
