import type { Machine } from "../inventory/inventory.ts";

/** The machines of each zone, as victims are chosen. */
export class Zones {
  readonly #counts = new Map<string, number>();
  #toGo: number;

  constructor(zones: readonly string[], staying: readonly Machine[], toGo: number) {
    for (const zone of zones) this.#counts.set(zone, 0);
    for (const { zone } of staying) this.#counts.set(zone, this.countOf(zone) + 1);
    this.#toGo = toGo;
  }

  countOf(zone: string): number {
    return this.#counts.get(zone) ?? 0;
  }

  /** The zones that can lose a machine and still end even, and the fullest in any case. */
  get canLose(): Set<string> {
    const counts = [...this.#counts.values()];
    const share = (counts.reduce((sum, count) => sum + count, 0) - this.#toGo) / counts.length;
    const above = counts.reduce((sum, count) => sum + Math.max(0, count - Math.ceil(share)), 0);
    const floor = above < this.#toGo ? Math.floor(share) : Math.ceil(share);
    const fullest = Math.max(...counts);
    return new Set(
      [...this.#counts].flatMap(([zone, count]) => (count > floor || count === fullest ? zone : [])),
    );
  }

  take(zone: string): void {
    this.#counts.set(zone, this.countOf(zone) - 1);
    this.#toGo--;
  }
}
