// Whatever undoes a removal would undo the next one too. So each wait is twice as long as the last.

import type { Ledger, RemovalBackoff } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { Pod } from "../api/objects.ts";
import { controllerOf, isWorkload } from "../api/pods.ts";
import { HOUR, kubeTime, MINUTE } from "../runtime/time.ts";
import { cancelRemoval, canUndo } from "./ledger.ts";

const FIRST_MS = 5 * MINUTE;
const LONGEST_MS = 24 * HOUR;
/** How long after a drain a scale-up for its pods is put down to it. */
const MOVED_MS = 5 * MINUTE;
/** Keeps the ledger small. */
const MAX_ENTRIES = 200;

type Backoffs = Record<string, RemovalBackoff>;

export interface Undoing {
  why: string;
  now: number;
  generation: number | undefined;
}

export function workloadOf(pod: Pod): string | undefined {
  const owner = controllerOf(pod);
  return owner && isWorkload(pod) ? `${pod.metadata.namespace}/${owner.kind}/${owner.name}` : undefined;
}

export function podsByWorkload(pods: readonly Pod[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const pod of pods) {
    const key = pod.metadata.deletionTimestamp ? undefined : workloadOf(pod);
    if (key) counts.set(key, (counts.get(key) ?? 0) + 1);
  }
  return counts;
}

/** As many as a ledger may hold, of those that last longest. */
export function longestLasting<T extends { until: number }>(
  entries: [string, T][],
): Record<string, T> | undefined {
  const kept = entries.sort(([, a], [, b]) => b.until - a.until).slice(0, MAX_ENTRIES);
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function backOff(known: Backoffs = {}, keys: readonly string[], undoing: Undoing): Backoffs | undefined {
  const { why, now, generation } = undoing;
  const added = keys.map((key): [string, RemovalBackoff] => {
    const { times = 0 } = known[key] ?? {};
    const until = now + Math.min(FIRST_MS * 2 ** times, LONGEST_MS);
    return [key, { until, why: why.slice(0, 300), times: times + 1, generation }];
  });
  return longestLasting(Object.entries({ ...known, ...Object.fromEntries(added) }));
}

/** Keeps a machine whose drain did not finish. Its workloads are spared too, or they would be evicted elsewhere. */
export function rollBack(ledger: Ledger, id: string, undoing: Undoing): Ledger {
  const removal = ledger.removals.find((one) => one.id === id);
  if (!removal || !canUndo(removal)) return ledger;
  const why = `its removal was rolled back: ${undoing.why}`;
  return {
    ...backOffWorkloads(cancelRemoval(ledger, removal), Object.keys(removal.workloads ?? {}), {
      ...undoing,
      why,
    }),
    spared: backOff(ledger.spared, [id], { ...undoing, why }),
  };
}

function backOffWorkloads(ledger: Ledger, keys: readonly string[], undoing: Undoing): Ledger {
  const moved = longestLasting(Object.entries(ledger.moved ?? {}).filter(([key]) => !keys.includes(key)));
  return { ...ledger, moved, sparedWorkloads: backOff(ledger.sparedWorkloads, keys, undoing) };
}

/** A consolidation packs so tightly that any new pod may take the planned room. So the first time costs no wait. */
export function backOffStranded(ledger: Ledger, keys: readonly string[], undoing: Undoing): Ledger {
  const next = backOffWorkloads(ledger, keys, undoing);
  const entries = Object.entries(next.sparedWorkloads ?? {}).map(([key, one]): [string, RemovalBackoff] => {
    const isExcused = keys.includes(key) && one.times === 1 && ledger.moved?.[key]?.packed;
    return [key, isExcused ? { ...one, until: undoing.now } : one];
  });
  return { ...next, sparedWorkloads: longestLasting(entries) };
}

/** A workload that has shrunk since its move may grow again, and need a node for that. */
export const forgetShrunk = (ledger: Ledger, counts: ReadonlyMap<string, number>): Ledger => ({
  ...ledger,
  moved: longestLasting(
    Object.entries(ledger.moved ?? {}).filter(([key, { pods }]) => (counts.get(key) ?? 0) >= pods),
  ),
});

/** Notes what the scale-downs under way are moving, and forgets what is long past or was for another spec. */
export function ageBackoffs(ledger: Ledger, { metadata }: NodeGroup, now: number): Ledger {
  const remembered = (known: Backoffs = {}): Backoffs | undefined =>
    longestLasting(
      Object.entries(known).filter(
        ([, { until, generation = metadata.generation }]) =>
          now < until + LONGEST_MS && generation === metadata.generation,
      ),
    );
  const sparedWorkloads = remembered(ledger.sparedWorkloads);
  const moved = new Map(Object.entries(ledger.moved ?? {}).filter(([, { until }]) => until > now));
  for (const { lowersTarget, consolidation, workloads = {} } of ledger.removals) {
    for (const [key, pods] of lowersTarget ? Object.entries(workloads) : []) {
      // Renewed only now and then, as each change is a write.
      const isFresh = (moved.get(key)?.until ?? 0) > now + MOVED_MS - MINUTE;
      if (!isFresh && !((sparedWorkloads?.[key]?.until ?? 0) > now))
        moved.set(key, { pods, until: now + MOVED_MS, packed: consolidation && true });
    }
  }
  return { ...ledger, spared: remembered(ledger.spared), sparedWorkloads, moved: longestLasting([...moved]) };
}

/** The workloads that the group has just moved, and that wait for a node though they have not grown. */
export function evictedWithoutRoom(
  { moved = {} }: Ledger,
  waiting: ReadonlySet<string>,
  counts: ReadonlyMap<string, number>,
): string[] {
  return Object.entries(moved).flatMap(([key, { pods }]) =>
    waiting.has(key) && (counts.get(key) ?? 0) <= pods ? key : [],
  );
}

export const describeRemovalBackoff = ({ why, until, times = 1 }: RemovalBackoff): string =>
  `${why}${times > 1 ? ` (${times} times in a row)` : ""}; the next try is at ${kubeTime(until)}`;

export const inForce = (known: Backoffs = {}, now: number): [string, RemovalBackoff][] =>
  Object.entries(known).filter(([, { until }]) => until > now);

/** Gives the reason why a machine with these pods is left alone for now. */
export function removalBackoffs(
  groups: readonly NodeGroup[],
  now: number,
): (id: string, podsOn: () => readonly Pod[]) => string | undefined {
  const all = (field: "spared" | "sparedWorkloads"): Map<string, RemovalBackoff> =>
    new Map(groups.flatMap(({ status }) => inForce(status?.ledger?.[field], now)));
  const [machines, workloads] = [all("spared"), all("sparedWorkloads")];
  return (id, podsOn) => {
    const own = machines.get(id);
    if (own || workloads.size === 0) return own && describeRemovalBackoff(own);
    const key = podsOn()
      .map(workloadOf)
      .find((one = "") => workloads.has(one));
    const backoff = workloads.get(key ?? "");
    return backoff && `it runs ${key}, for which ${describeRemovalBackoff(backoff)}`;
  };
}
