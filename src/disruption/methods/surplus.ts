import { isOurChoice } from "../../api/ledger.ts";
import { isArriving, isWindingDown, type NodeGroup } from "../../api/node-group.ts";
import type { Pod } from "../../api/objects.ts";
import { isWorkload } from "../../api/pods.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { whyNodeIsKept } from "../../planner/blockers.ts";

interface Surplus {
  group: NodeGroup;
  cloud: CloudGroup;
  machines: readonly Machine[];
  staying: readonly Machine[];
  count: number;
  /** They are beyond the desired capacity, so the cloud may have launched them to even out its zones. */
  unasked: boolean;
  podsOn(machine: Machine): Pod[];
  whyNotDrain(machine: Machine, alongside: readonly Machine[]): string | undefined;
}

/** How many more nodes with pods may start to drain by our choice. */
export function drainSlots(
  group: NodeGroup,
  machines: readonly Machine[],
  isBusy: (one: Machine) => boolean,
): number {
  const draining = machines.filter(
    (one) => one.removal?.step === "draining" && isOurChoice(one.removal) && isBusy(one),
  );
  return Math.max(0, (group.spec.autoscaling?.maxConcurrentDrains ?? 1) - draining.length);
}

/** What forbids removing it by choice, its pods aside. */
export function whyMachineIsKept({ pinned, unread, needed, node }: Machine): string | undefined {
  if (pinned) return "it is protected from scale-in";
  if (unread) return "its zone cannot be read";
  return needed ?? (node && whyNodeIsKept(node));
}

export const nameOf = ({ id, node }: Machine): string => node?.metadata.name ?? id;

function whyKept(machine: Machine): string | undefined {
  const { phase, why, node } = machine;
  return phase === "Ready" && node ? whyMachineIsKept(machine) : (why ?? `it is ${phase}`);
}

/** The machines of each zone, as victims are chosen. */
class Zones {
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

const flag = (value: unknown): number => Number(Boolean(value));

/** Which machines leave a group that is above its target. */
export function chooseSurplus(surplus: Surplus): { victims: Machine[]; stuck?: string } {
  const { group, cloud, machines, staying, podsOn } = surplus;
  const load = new Map(machines.map((machine) => [machine, podsOn(machine).filter(isWorkload).length]));
  const loadOf = (machine: Machine): number => load.get(machine) ?? 0;
  const kept = new Map(staying.map((machine) => [machine, whyKept(machine)]));

  // No working node is drained in place of one that is still to join, is going anyway, or has failed.
  const unsettled = staying.filter(({ phase }) => phase !== "Ready");
  const victims = isWindingDown(group) ? unsettled.filter((one) => isArriving(one) && !one.unread) : [];
  const count = surplus.count - unsettled.length;
  const zones = new Zones(cloud.zones, staying, surplus.count);
  const candidates = new Set(staying.filter((machine) => !kept.get(machine)));
  let slots = drainSlots(group, machines, (machine) => loadOf(machine) > 0);

  for (let left = count; left > 0; ) {
    const { canLose } = zones;
    // AWS mends uneven zones by replacing a busy machine.
    const evens = ({ zone }: Machine): boolean => !cloud.rebalancesZones || canLose.has(zone);
    const better = (a: Machine, b: Machine): number =>
      flag(evens(b)) - flag(evens(a)) ||
      flag(b.cordoned) - flag(a.cordoned) ||
      flag(b.outdated) - flag(a.outdated) ||
      flag(loadOf(a)) - flag(loadOf(b)) ||
      zones.countOf(b.zone) - zones.countOf(a.zone) ||
      loadOf(a) - loadOf(b) ||
      a.id.localeCompare(b.id);
    const open = [...candidates].filter((machine) => !surplus.unasked || evens(machine));
    if (open.length === 0) return { victims, stuck: describeKept(kept) };
    const next = open.reduce((best, other) => (better(other, best) < 0 ? other : best));
    if (loadOf(next) > 0 && slots <= 0) break;
    candidates.delete(next);
    kept.set(next, surplus.whyNotDrain(next, victims));
    if (kept.get(next)) continue;
    slots -= flag(loadOf(next));
    zones.take(next.zone);
    victims.push(next);
    left--;
  }
  return {
    victims,
    stuck: describeKept(new Map(unsettled.filter(({ failure }) => failure).map((one) => [one, one.why]))),
  };
}

function describeKept(kept: ReadonlyMap<Machine, string | undefined>): string | undefined {
  const [first, ...others] = [...kept].filter(([machine, why]) => why && !isArriving(machine));
  const more = others.length > 0 ? `, and ${others.length} more cannot go either` : "";
  return first && `${nameOf(first[0])} stays because ${first[1]}${more}`;
}
