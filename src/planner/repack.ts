// Finds each pod a place on given nodes, however tight. The largest goes first, to the node whose room it
// suits. One that fits nowhere takes the place of others, and is itself harder to displace from then on.

import { admits, type Host, type Mover, seat, takes, unseat } from "./hosts.ts";
import type { Random } from "./scheduler.ts";

/** How many times for each pod one may displace others, in one try. */
const DISPLACEMENTS = 3;
/** What a sibling on a node counts against it, so that replicas stay apart where that costs nothing. */
const SIBLING = 0.3;

interface Item {
  mover: Mover;
  /** Its share of all the CPU or memory that moves, whichever is more. */
  size: number;
  weight: number;
}

interface Place {
  host: Host;
  /** The lightest first. */
  items: Item[];
}

interface Displacement {
  place: Place;
  items: Item[];
  weight: number;
}

function insert(items: Item[], item: Item): void {
  items.splice(items.findLastIndex(({ weight }) => weight <= item.weight) + 1, 0, item);
}

/** One try. The pods must be off their nodes, and are so again afterwards. */
export class Repack {
  /** In tries of a pod on a node. */
  work = 0;
  readonly #places: Place[];
  readonly #queue: Item[];
  readonly #random: Random;
  readonly #cpu: number;
  readonly #memory: number;

  constructor(movers: readonly Mover[], hosts: readonly Host[], random: Random) {
    this.#places = hosts.map((host) => ({ host, items: [] }));
    this.#random = random;
    this.#cpu = movers.reduce((total, { cpu }) => total + cpu, 1);
    this.#memory = movers.reduce((total, { memory }) => total + memory, 1);
    this.#queue = movers
      .map((mover) => {
        const size = Math.max(mover.cpu / this.#cpu, mover.memory / this.#memory, 1e-6);
        return { mover, size, weight: size };
      })
      .sort((a, b) => a.weight - b.weight);
  }

  /** Where each pod goes, or the one that is left over. */
  run(): Map<Mover, Host> | Mover {
    let left = 10 + DISPLACEMENTS * this.#queue.length;
    let item = this.#queue.pop();
    for (; item; item = this.#queue.pop()) {
      const place = this.#bestFor(item) ?? (left-- > 0 ? this.#makeRoom(item) : undefined);
      if (!place) break;
      seat(item.mover, place.host);
      insert(place.items, item);
    }
    const places = new Map<Mover, Host>();
    for (const { host, items } of this.#places) {
      for (const { mover } of items) {
        places.set(mover, host);
        unseat(mover);
      }
    }
    return item ? item.mover : places;
  }

  /** The node that it leaves the least lopsided, and then the fullest. */
  #bestFor({ mover, size }: Item): Place | undefined {
    const tilt = mover.cpu / this.#cpu - mover.memory / this.#memory;
    let best: Place | undefined;
    let least = Number.POSITIVE_INFINITY;
    this.work += this.#places.length * (mover.isPlain ? 2 : 10);
    for (const place of this.#places) {
      const { host } = place;
      if (!takes(host, mover)) continue;
      const cpu = host.cpu / this.#cpu;
      const memory = host.memory / this.#memory;
      const lopsided = (Math.abs(cpu - memory - tilt) - Math.abs(cpu - memory)) / size;
      const siblings = host.siblings[mover.owner.index] ?? 0;
      const score = lopsided + Math.min(cpu, memory) + SIBLING * siblings + 0.1 * this.#random.next();
      if (score >= least) continue;
      best = place;
      least = score;
    }
    return best;
  }

  #makeRoom(item: Item): Place | undefined {
    let best: Displacement | undefined;
    for (const place of this.#places) {
      const items = admits(place.host, item.mover) ? displacedBy(item, place) : [];
      this.work += 2 * place.items.length;
      const weight = items.reduce((total, one) => total + one.weight, 0) * (1 + 0.3 * this.#random.next());
      if (items.length > 0 && !(best && best.weight <= weight)) best = { place, items, weight };
    }
    if (!best) return undefined;
    item.weight += item.size;
    for (const other of best.items) {
      unseat(other.mover);
      best.place.items.splice(best.place.items.indexOf(other), 1);
      insert(this.#queue, other);
    }
    // It may have needed one of those beside it.
    return admits(best.place.host, item.mover) ? best.place : undefined;
  }
}

/** The lightest pod that leaves room enough, or several smaller ones if they weigh less. None if neither does. */
function displacedBy({ mover, size }: Item, { host, items }: Place): Item[] {
  let cpu = mover.cpu - host.cpu;
  let memory = mover.memory - host.memory;
  const alone = items.find(
    (one) => one.mover.cpu >= cpu && one.mover.memory >= memory && one.mover.need !== mover.need,
  );
  const several: Item[] = [];
  let weight = 0;
  for (const one of items) {
    if (one.size >= size) continue;
    weight += one.weight;
    if (alone && weight >= alone.weight) break;
    several.push(one);
    cpu -= one.mover.cpu;
    memory -= one.mover.memory;
    if (cpu <= 0 && memory <= 0) return several;
  }
  return alone ? [alone] : [];
}
