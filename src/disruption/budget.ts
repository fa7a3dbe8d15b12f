import type { NodeGroup } from "../api/node-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import { messageOf } from "../runtime/errors.ts";
import { windowState } from "../runtime/windows.ts";

/** Why no voluntary drain may start. */
export interface Closure {
  reason: "Paused" | "OutsideWindow" | "InvalidWindow";
  why: string;
}

export function closureOf({ spec }: NodeGroup, now: number): Closure | undefined {
  if (spec.paused) return { reason: "Paused", why: "spec.paused is true" };
  if (spec.disruption?.paused) return { reason: "Paused", why: "spec.disruption.paused is true" };
  try {
    const windows = (spec.disruption?.windows ?? []).map((one, index) =>
      windowState(one, now, `spec.disruption.windows[${index}]`),
    );
    const [next] = windows.some(({ open }) => open) ? [] : windows.map(({ changesAt }) => changesAt).sort();
    return next === undefined
      ? undefined
      : { reason: "OutsideWindow", why: `no disruption window is open until ${next}` };
  } catch (error) {
    return { reason: "InvalidWindow", why: messageOf(error).replace(/\.$/, "") };
  }
}

/** Of a group of this size. */
export function maxSurgeOf({ spec }: NodeGroup, size: number): number {
  const { maxSurge = 1 } = spec.renewal ?? {};
  return typeof maxSurge === "number"
    ? maxSurge
    : Math.max(1, Math.ceil((size * Number.parseInt(maxSurge, 10)) / 100));
}

export interface Usage {
  /** Nodes with pods that are being drained by choice. */
  draining: number;
  /** How many more launch-first replacements may be under way. */
  replacements?: number;
  /** How many more machines fit under our maximum. */
  room?: number;
}

/** How much more of one group may be disrupted now. Every method draws on the same one. */
export class DisruptionBudget {
  readonly closure: Closure | undefined;
  /** How many more nodes with pods may start to drain by choice, with no replacement. */
  drains: number;
  /** The same for nodes whose replacement is there. In a group of fixed size, `maxSurge` alone limits them. */
  replacedDrains: number;
  replacements: number;
  #room: number;

  constructor(group: NodeGroup, now: number, { draining, replacements = 0, room = 0 }: Usage) {
    const limit = group.spec.autoscaling?.maxConcurrentDrains;
    this.closure = closureOf(group, now);
    this.drains = this.closure ? 0 : Math.max(0, (limit ?? 1) - draining);
    this.replacedDrains = (limit ?? Number.POSITIVE_INFINITY) - draining;
    this.replacements = replacements;
    this.#room = room;
  }

  /** A pause holds every node. A window holds only those with pods, and only for a method that keeps to windows. */
  closureFor({ busy, skipsWindows }: { busy: boolean; skipsWindows?: boolean }): Closure | undefined {
    return this.closure?.reason === "Paused" || (busy && !skipsWindows) ? this.closure : undefined;
  }

  get hasRoom(): boolean {
    return this.#room > 0;
  }

  /** Takes a place for a replacement, if the group's maximum leaves one. */
  takeSurge(): boolean {
    return this.#room-- > 0;
  }
}

/** How many of a warm pool's members may be replaced at once, so that it is never empty. */
export const poolMembersAtOnce = (pool: readonly Machine[]): number => Math.ceil(pool.length / 3);
