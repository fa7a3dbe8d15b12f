import { isOurChoice, type Ledger } from "../api/ledger.ts";
import { isArriving, type NodeGroup } from "../api/node-group.ts";
import type { Pod } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import type { Machine } from "../inventory/inventory.ts";
import { SAFE_TO_EVICT, SCALE_DOWN_DISABLED } from "../planner/annotations.ts";

interface Surplus {
  group: NodeGroup;
  ledger: Ledger;
  machines: readonly Machine[];
  staying: readonly Machine[];
  count: number;
  podsOn(machine: Machine): Pod[];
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

/** A size that the user set outranks the planner's caution, but not what the user forbade in so many words. */
export function forbiddenToDrain(pods: readonly Pod[]): string | undefined {
  const pod = pods.find((one) => isWorkload(one) && one.metadata.annotations?.[SAFE_TO_EVICT] === "false");
  return pod && `pod ${pod.metadata.namespace}/${pod.metadata.name} has ${SAFE_TO_EVICT}: "false"`;
}

function whyKept(machine: Machine, { ledger, podsOn }: Surplus): string | undefined {
  if (machine.phase !== "Ready") return machine.why ?? `it is ${machine.phase}`;
  if (machine.pinned) return "it is protected from scale-in";
  if (machine.node?.metadata.annotations?.[SCALE_DOWN_DISABLED] === "true")
    return `it has ${SCALE_DOWN_DISABLED}`;
  return ledger.spared?.[machine.id]?.why ?? forbiddenToDrain(podsOn(machine));
}

/** Which machines leave a group that is above its target: empty ones first, then by the fullest zone. */
export function chooseSurplus(surplus: Surplus): { victims: Machine[]; stuck?: string } {
  const { group, machines, staying, podsOn } = surplus;
  const load = new Map(machines.map((machine) => [machine, podsOn(machine).filter(isWorkload).length]));
  const loadOf = (machine: Machine): number => load.get(machine) ?? 0;
  const perZone = new Map<string, number>();
  for (const { zone } of staying) perZone.set(zone, (perZone.get(zone) ?? 0) + 1);
  const better = (a: Machine, b: Machine): number =>
    Math.sign(loadOf(a)) - Math.sign(loadOf(b)) ||
    (perZone.get(b.zone) ?? 0) - (perZone.get(a.zone) ?? 0) ||
    Number(b.outdated ?? 0) - Number(a.outdated ?? 0) ||
    loadOf(a) - loadOf(b) ||
    a.id.localeCompare(b.id);

  // A machine that is still joining will be the emptiest, and cannot be cordoned before it has a Node.
  const settled = staying.filter((machine) => !isArriving(machine));
  const count = surplus.count - (staying.length - settled.length);
  const candidates = new Set(settled.filter((machine) => !whyKept(machine, surplus)));
  const kept = candidates.size < count ? settled.find((machine) => !candidates.has(machine)) : undefined;

  const victims: Machine[] = [];
  let slots = drainSlots(group, machines, (machine) => loadOf(machine) > 0);
  while (victims.length < count && candidates.size > 0) {
    const next = [...candidates].reduce((best, other) => (better(other, best) < 0 ? other : best));
    if (loadOf(next) > 0 && slots-- <= 0) break;
    candidates.delete(next);
    perZone.set(next.zone, (perZone.get(next.zone) ?? 0) - 1);
    victims.push(next);
  }
  return {
    victims,
    stuck: kept && `${kept.node?.metadata.name ?? kept.id} stays because ${whyKept(kept, surplus)}`,
  };
}
