// Looks for the best command within one pool: first each node alone and the most wasteful ones together, and
// then by simulated annealing. One large command moves each pod once, where a row of small ones would not.

import type { Option, Pool, Sizing } from "./consolidation-pool.ts";
import type { Source } from "./consolidation-sets.ts";
import { Random } from "./scheduler.ts";
import type { Steps } from "./steps.ts";

/** Tries of a pod on a node, between two pauses. */
const WORK_AT_ONCE = 200_000;
const STEPS_FOR_EACH_NODE = 600;
/** At first, a step may lose about this share of what a pod is worth. */
const HEAT = 0.3;
/** The most that is added to the demand. */
const MAX_SLACK = 0.04;
/** For the first guesses: from counting on all the room that there is, to counting on none. */
const GUESSES = [
  { reuse: 1, slack: 0 },
  { reuse: 0.7, slack: 0.02 },
  { reuse: 0, slack: 0 },
  { reuse: 0, slack: 0.15 },
];
const MIXES_FOR_EACH_GUESS = 3;

function first<T>(items: Iterable<T>, count: number): T[] {
  const taken: T[] = [];
  for (const item of items) if (taken.push(item) === count) break;
  return taken;
}

export class Search {
  best: Option | undefined;
  /** Why a node has no command of its own. */
  readonly refusals = new Map<Source, string>();
  readonly #pool: Pool;
  readonly #maxWork: number;
  readonly #random = new Random(1);
  #pausedAt = 0;

  constructor(pool: Pool, maxWork: number) {
    this.#pool = pool;
    this.#maxWork = maxWork;
  }

  *run(): Steps<void> {
    const { sources } = this.#pool;
    for (const source of sources) yield* this.#tryAlone(source);
    if (sources.length < 2) return;
    const runs: Option[] = [];
    for (let count = 2; count <= sources.length; count++) {
      runs.push(...this.#guesses(sources.slice(0, count), 1));
      yield;
    }
    yield* this.#takeBest(runs, this.#maxWork / 2);
    yield* this.#anneal();
  }

  *#pause(): Steps<void> {
    if (this.#pool.work - this.#pausedAt < WORK_AT_ONCE) return;
    this.#pausedAt = this.#pool.work;
    yield;
  }

  *#consider(option: Option): Steps<void> {
    const pool = this.#pool;
    if (this.best && option.score <= this.best.score + 1e-9) return;
    if (pool.isWorthIt(option) && (yield* pool.holds(option)) && (yield* pool.holds(option, true)))
      this.best = option;
  }

  #guesses(sources: readonly Source[], each: number, refusals?: string[]): Option[] {
    const leastScore = this.#pool.leastScoreOf(sources);
    return GUESSES.flatMap(({ reuse, slack }) =>
      first(this.#pool.optionsFor(sources, { reuse, slack: () => slack, leastScore }, refusals), each),
    );
  }

  *#tryAlone(source: Source): Steps<void> {
    const refusals: string[] = [];
    const options = this.#guesses([source], MIXES_FOR_EACH_GUESS, refusals);
    if (refusals[0] && !options.some((one) => this.#pool.isWorthIt(one)))
      this.refusals.set(source, refusals[0]);
    yield;
    yield* this.#takeBest(options, this.#maxWork);
  }

  *#takeBest(options: Option[], maxWork: number): Steps<void> {
    for (const option of options.sort((a, b) => b.score - a.score)) {
      if (this.#pool.work > maxWork) return;
      yield* this.#consider(option);
      yield* this.#pause();
    }
  }

  *#anneal(): Steps<void> {
    const pool = this.#pool;
    const steps = STEPS_FOR_EACH_NODE * pool.sources.length;
    const start = pool.work;
    let current = this.best && this.best.score > 0 ? this.best : undefined;
    for (let step = 0; step < steps && pool.work < this.#maxWork; step++) {
      const progress = Math.max(step / steps, (pool.work - start) / (this.#maxWork - start));
      const tolerated = -HEAT * pool.podWorth * (1 - progress) * Math.log(1 - this.#random.next());
      const next = this.#neighbour(current, (current?.score ?? 0) - tolerated);
      if (next && (yield* pool.holds(next))) {
        current = next;
        yield* this.#consider(next);
      }
      yield* this.#pause();
    }
  }

  /** Up to two nodes join or leave the command, and some of its machines are chosen afresh. */
  #neighbour(current: Option | undefined, leastScore: number): Option | undefined {
    const random = this.#random;
    const sources = new Set(current?.sources);
    for (let left = random.pick([0, 1, 1, 1, 2, 2, 3]) ?? 0; left > 0; left--) {
      const source = random.pick(random.next() < 0.3 && sources.size > 0 ? [...sources] : this.#pool.sources);
      if (source && !sources.delete(source)) sources.add(source);
    }
    const mix = current?.mix ?? [];
    const dropped = (3 * random.next()) / mix.length;
    const sizing: Sizing = {
      reuse: random.next(),
      slack: () => MAX_SLACK * random.next() ** 2,
      kept: mix.filter(() => random.next() > dropped),
      leastScore,
    };
    const skipped = random.pick([0, 0, 1, 2]) ?? 0;
    return first(this.#pool.optionsFor([...sources], sizing), skipped + 1).at(-1);
  }
}
