// Watches the machines of a new template revision, and halts the roll at the first that fails.

import type { Ledger, RenewalLedger } from "../api/ledger.ts";
import type { Event } from "../api/node-group.ts";
import { healthProblemOf } from "../api/node-health.ts";
import { failedToJoin, isMember, type Machine, nameOf } from "../inventory/inventory.ts";
import { formatDuration, parseDuration, SECOND } from "../runtime/time.ts";
import type { GroupView } from "./method.ts";

const KEPT_REVISIONS = 3;
/** Even a quick pod may have to pull its image first. */
const LEAST_PATIENCE_MS = 15 * SECOND;

export function needsCanary({
  group,
  cloud,
  ledger,
}: Pick<GroupView, "group" | "cloud" | "ledger">): boolean {
  const { proven = [] } = ledger.renewal ?? {};
  return group.spec.renewal !== undefined && cloud.revision !== undefined && !proven.includes(cloud.revision);
}

export function withProven(ledger: Ledger, revision: string): Ledger {
  const others = (ledger.renewal?.proven ?? []).filter((one) => one !== revision);
  return { ...ledger, renewal: { ...ledger.renewal, proven: [...others, revision].slice(-KEPT_REVISIONS) } };
}

export const describeHalt = ({ why }: NonNullable<RenewalLedger["halted"]>): string =>
  `The roll is halted: ${why}. Fix or revert the template, and it goes on by itself.`;

/** What is wrong with the machine itself, as against its pods. */
function faultOf(machine: Machine): string | undefined {
  const problem = machine.node && healthProblemOf(machine.node);
  if (failedToJoin(machine)) return `the new machine ${machine.id} failed: ${machine.why}`;
  return problem && `the new node ${nameOf(machine)} has ${problem.text}`;
}

/** One pod is watched at a time, by our own clock, for as long as it stays unready. */
function watchPods(
  fresh: readonly Machine[],
  view: GroupView,
  startupMs: number,
): Pick<RenewalLedger, "suspect"> & { fault?: string } {
  const { group, ledger, now } = view;
  const unready = fresh.flatMap((machine) => view.unreadyOn(machine).map((pod) => ({ machine, pod })));
  const known = ledger.renewal?.suspect;
  const still = unready.find(({ pod }) => pod.pod === known?.pod);
  if (!known || !still) return { suspect: unready[0] && { ...unready[0].pod, since: now } };
  const patience = Math.max(parseDuration(group.spec.renewal?.soak ?? "") ?? 0, LEAST_PATIENCE_MS, startupMs);
  if (now - known.since < patience) return { suspect: known };
  return {
    fault: `pod ${known.pod} did not become Ready on the new node ${nameOf(still.machine)} within ${formatDuration(patience)}, as it does on the old ones`,
  };
}

export function halt(
  ledger: Ledger,
  why: string,
  { cloud, now }: GroupView,
): { ledger: Ledger; events: Event[] } {
  const halted = { revision: cloud.revision ?? "", why, at: now };
  const proven = ledger.renewal?.proven?.filter((one) => one !== cloud.revision);
  return {
    ledger: { ...ledger, renewal: { ...ledger.renewal, proven, halted, suspect: undefined } },
    events: [{ reason: "RenewalHalted", message: describeHalt(halted), warning: true }],
  };
}

/** `startupMs` is how long the suspect pod may need, to go by its probes and its sibling. */
export function watchRoll(view: GroupView, startupMs = 0): { ledger: Ledger; events: Event[] } {
  const { group, cloud, machines, ledger } = view;
  const { revision } = cloud;
  if (!group.spec.renewal) return { ledger: { ...ledger, renewal: undefined }, events: [] };
  if (revision === undefined) return { ledger, events: [] };
  const members = machines.filter(isMember);
  const fresh = members.filter(({ outdated }) => !outdated);
  const { proven, halted, bad = [] } = ledger.renewal ?? {};
  const stillBad = members.map(({ id }) => id).filter((id) => bad.includes(id));
  const withState = (state: RenewalLedger): Ledger => ({
    ...ledger,
    renewal: { proven, bad: stillBad.length > 0 ? stillBad : undefined, ...state },
  });

  if (fresh.length === members.length) {
    const inUse = fresh.some(({ phase }) => phase === "Ready");
    return {
      ledger: inUse ? withProven(withState({ bad: undefined }), revision) : withState({}),
      events: [],
    };
  }
  if (halted?.revision === revision)
    return {
      ledger: withState({ halted, bad: [...new Set([...stillBad, ...fresh.map(({ id }) => id)])] }),
      events: [],
    };
  if (halted)
    return {
      ledger: withState({}),
      events: [{ reason: "RenewalResumed", message: "The template has changed, so the roll goes on." }],
    };

  const { suspect, fault: podFault } = watchPods(fresh, view, startupMs);
  const fault = fresh.map(faultOf).find(Boolean) ?? podFault;
  return fault
    ? halt(withState({ bad: [...stillBad, ...fresh.map(({ id }) => id)] }), fault, view)
    : { ledger: withState({ suspect }), events: [] };
}
