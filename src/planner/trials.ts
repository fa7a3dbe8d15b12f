// Most trials differ only in their zone or group, so what a pod makes of one holds for several.

import { keyOf } from "../api/objects.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Bin } from "./bin.ts";
import { type Need, suits } from "./need.ts";

/** Trials with the same room and the same pods. A pod that they suit has room on all or on none. */
type Alike = readonly [Bin, ...Bin[]];

const contentsOf = ({ allocatable, free, podInfos }: Bin): string =>
  JSON.stringify([[...allocatable], [...free], podInfos.map(({ pod }) => keyOf(pod))]);

export class Trials {
  readonly #all: readonly Bin[];
  readonly #contents: Map<Bin, string>;
  readonly #byFilter = new Map<string, Alike[]>();

  constructor(all: readonly Bin[]) {
    this.#all = all;
    this.#contents = new Map(all.map((trial) => [trial, contentsOf(trial)]));
  }

  /** Those that suit the need, in their given order. Thousands of needs may ask, as each filter is tried once. */
  suiting(need: Need): readonly Alike[] {
    return this.#byFilter.get(need.filter) ?? this.#sortOut(need);
  }

  #sortOut(need: Need): Alike[] {
    const suited = this.#all.filter((trial) => suits(need, trial));
    const sets = [...groupBy(suited, (trial) => this.#contents.get(trial)).values()];
    this.#byFilter.set(need.filter, sets);
    return sets;
  }
}

/** For each trial, the first of those that none of the needs can tell from it, but by a shifting rule. */
export function standInsOf(trials: readonly Bin[], runs: readonly { need: Need }[]): Map<Bin, Bin> {
  const byFilter = new Map<string, Need>();
  for (const { need } of runs) byFilter.set(need.filter, need);
  const needs = [...byFilter.values()];
  const sets = groupBy(trials, (trial) => contentsOf(trial) + needs.map((need) => suits(need, trial)));
  return new Map([...sets.values()].flatMap((set) => set.map((trial) => [trial, set[0]])));
}
