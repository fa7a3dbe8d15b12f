import type { NodeGroup } from "../api/node-group.ts";
import type { Machine } from "../inventory/inventory.ts";

/** How much more of one group may be disrupted now. Every method draws on the same one. */
export class DisruptionBudget {
  /** How many more nodes with pods may start to drain by choice. */
  drains: number;
  #room: number;

  /** `draining` nodes with pods are being drained by choice, and the group has `room` for so many more machines. */
  constructor({ spec }: NodeGroup, draining: number, room = 0) {
    this.drains = Math.max(0, (spec.autoscaling?.maxConcurrentDrains ?? 1) - draining);
    this.#room = room;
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
