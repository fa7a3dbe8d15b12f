// A large cluster would take days at one command at a time. So it runs several, which must leave each other alone.

import { groupBy, sum } from "../runtime/collections.ts";
import type { Bin } from "./bin.ts";
import type { Budgets } from "./budgets.ts";
import type { Option } from "./consolidation-pool.ts";
import type { Source } from "./consolidation-sets.ts";
import type { GroupInfo } from "./group-info.ts";

const NODES_FOR_A_COMMAND = 500;
const MAX_COMMANDS = 10;

export const isLarge = (nodes: number): boolean => nodes >= 2 * NODES_FOR_A_COMMAND;

/** The nodes in which to look for each command. Whole groups are dealt out in turn, the most wasteful first. */
export function partsOf(sources: readonly Source[], nodes: number): Source[][] {
  const groups = [...groupBy(sources, ({ groupInfo }) => groupInfo).values()]
    .map((own) => ({ own, waste: sum(own, ({ waste, isFixed }) => (isFixed ? 0 : waste)) }))
    .sort((a, b) => b.waste - a.waste);
  const length = Math.min(Math.floor(nodes / NODES_FOR_A_COMMAND), MAX_COMMANDS, groups.length);
  return Array.from({ length }, (_, part) =>
    groups.flatMap(({ own }, at) => (at % length === part ? own : [])),
  );
}

/** What the commands so far rely on: their groups' sizes and drains, the room on some nodes, and evictions. */
export class Claims {
  readonly #groups = new Set<GroupInfo>();
  readonly #bins = new Set<Bin>();
  readonly #budgets: Budgets;

  constructor(budgets: Budgets) {
    this.#budgets = budgets;
  }

  add({ sources, launches }: Option, hosts: readonly Bin[]): void {
    for (const { groupInfo } of [...sources, ...launches]) this.#groups.add(groupInfo);
    for (const bin of [...sources.map((source) => source.bin), ...hosts]) this.#bins.add(bin);
    this.#budgets.spend(sources.flatMap(({ pods }) => pods));
  }

  mayResize(groupInfo: GroupInfo): boolean {
    return !this.#groups.has(groupInfo);
  }

  mayUse(bin: Bin): boolean {
    return !this.#bins.has(bin);
  }

  mayRemove({ groupInfo, bin, pods }: Source): boolean {
    return this.mayResize(groupInfo) && this.mayUse(bin) && !this.#budgets.overdrawnBy(pods);
  }
}
