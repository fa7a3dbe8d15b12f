import { isOurChoice, type LaunchFailure, type Ledger, type Removal } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { Pod } from "../api/objects.ts";
import { hasLiveWorkload, isStranded, isWorkload } from "../api/pods.ts";
import { REPLACED_AHEAD } from "../api/replacement.ts";
import type { RecordedNotice } from "../api/retirement.ts";
import type { CloudGroup } from "../cloud/provider.ts";
import {
  describeNotice,
  drainNotices,
  isMember,
  isNodeReady,
  type Machine,
  readyCondition,
} from "../inventory/inventory.ts";
import { clamp } from "../runtime/collections.ts";
import { formatDuration, MINUTE } from "../runtime/time.ts";
import { backOff, describeBackoff, forgive, launchesHeld, NEVER_JOINED } from "./backoff.ts";
import { type Bounds, boundsOf } from "./bounds.ts";
import type { Brake } from "./brake.ts";
import { addRemoval, canUndo, changeRemovals, dropRemoval, isUnsent, wantedSize } from "./ledger.ts";
import { chooseSurplus } from "./surplus.ts";

export interface Situation {
  group: NodeGroup;
  cloud: CloudGroup;
  machines: readonly Machine[];
  podsOn(machine: Machine): Pod[];
  /** As the cloud reported it. */
  failure?: LaunchFailure;
  /** A machine has joined since the last decision. */
  joined: boolean;
  brake?: Brake;
  backoffMs: number;
  now: number;
}

export interface News {
  reason: string;
  message: string;
  warning?: boolean;
}

export interface Decision {
  ledger: Ledger;
  news: News[];
  /** Why the group stays above its target. */
  stuck?: string;
}

const LOST_MS = 20 * MINUTE;

/** The notice for which a replacement is due, unless the cloud sees to that itself. */
function interruptionOf({ node }: Machine, cloud: CloudGroup): RecordedNotice | undefined {
  const notices = drainNotices(node).filter(({ reason }) => REPLACED_AHEAD.has(reason));
  const isSpot = ({ reason }: RecordedNotice): boolean =>
    reason === "SpotInterruption" || reason === "Rebalance";
  return notices.find((notice) => !(cloud.replacesSpot && isSpot(notice)));
}

/** How far an unsent removal has come. */
function stepOf({ reason, step }: Removal, { state, node }: Machine, hasPods: boolean): Removal["step"] {
  if (state === "stopped" || !node || reason === "Failed") return "drained";
  // Whoever saw the notice does that drain, so only its result shows.
  if (reason === "Interrupted") {
    return !hasPods && drainNotices(node).some(({ drained }) => drained) ? "drained" : step;
  }
  // A pod has come, or someone has lifted the cordon, since our drain ended.
  return isNodeReady(node) && (hasPods || !node.spec?.unschedulable) ? "draining" : step;
}

/** Works the ledger forward, one concern at a time. */
class Decider {
  ledger: Ledger;
  stuck: string | undefined;
  readonly news: News[] = [];
  readonly #situation: Situation;
  readonly #bounds: Bounds;

  constructor(ledger: Ledger, situation: Situation) {
    this.ledger = ledger;
    this.#situation = situation;
    this.#bounds = boundsOf(situation.group, situation.cloud);
  }

  /** Members that no removal names, as the ledger stands now. */
  get #staying(): Machine[] {
    const removed = new Set(this.ledger.removals.map(({ id }) => id));
    return this.#situation.machines.filter((machine) => isMember(machine) && !removed.has(machine.id));
  }

  /** Only our own planner gives machines up. A fixed size stands, and cluster-autoscaler does it itself. */
  get #givesUp(): boolean {
    return this.#situation.group.spec.autoscaling?.engine === "Builtin";
  }

  followRemovals(): void {
    const byId = new Map(this.#situation.machines.map((machine) => [machine.id, machine]));
    for (const removal of this.ledger.removals) {
      const machine = byId.get(removal.id);
      const present = machine && (isMember(machine) || machine.state === "stopped");
      if (present && isUnsent(removal)) this.#followUnsent(removal, machine);
      else if (!present && (isUnsent(removal) || machine?.state !== "leaving")) {
        this.ledger = dropRemoval(this.ledger, removal.id);
      }
    }
    const spared = Object.entries(this.ledger.spared ?? {}).filter(
      ([, { until }]) => until > this.#situation.now,
    );
    this.ledger = { ...this.ledger, spared: spared.length > 0 ? Object.fromEntries(spared) : undefined };
  }

  #followUnsent(removal: Removal, machine: Machine): void {
    const { cloud, podsOn, now } = this.#situation;
    const running = machine.state !== "stopped";
    const recovered = removal.reason === "Failed" && running && isNodeReady(machine.node);
    const calledOff =
      removal.reason === "Interrupted" && running && machine.node && !interruptionOf(machine, cloud);
    if ((recovered || calledOff) && canUndo(removal)) {
      this.#keep(removal, recovered ? "its Node is Ready after all" : "the notice was withdrawn");
      return;
    }
    const step = stepOf(removal, machine, hasLiveWorkload(podsOn(machine), now));
    if (step !== removal.step) this.ledger = changeRemovals(this.ledger, [removal.id], { step });
  }

  #keep({ id }: Removal, why: string): void {
    this.ledger = dropRemoval(this.ledger, id);
    this.news.push({ reason: "RemovalCancelled", message: `Keeping ${id}: ${why}.` });
  }

  #remove(machine: Machine, removal: Pick<Removal, "reason" | "why" | "extra"> & Partial<Removal>): void {
    const { id, node } = machine;
    this.ledger = addRemoval(this.ledger, { id, since: this.#situation.now, ...removal });
    const message = `Removing ${id}${node ? ` (${node.metadata.name})` : ""}: ${removal.why}.`;
    this.news.push({ reason: `Machine${removal.reason}`, message, warning: removal.reason === "Failed" });
  }

  keepWithinBounds(): void {
    const target = clamp(this.ledger.target, this.#bounds.min, this.#bounds.max);
    const grewAt = target > this.ledger.target ? this.#situation.now : this.ledger.grewAt;
    this.ledger = { ...this.ledger, target, grewAt };
  }

  followLaunches(): void {
    const { failure, joined } = this.#situation;
    this.ledger = forgive(this.ledger, this.#round(), joined);
    if (failure) this.#fail(failure);
  }

  #round(): { now: number; basis: string; firstMs: number } {
    const { group, cloud, now, backoffMs } = this.#situation;
    return { now, basis: `${group.metadata.generation}/${cloud.shapeKey}`, firstMs: backoffMs };
  }

  #fail(failure: LaunchFailure): void {
    const before = this.ledger.backoff;
    this.ledger = backOff(this.ledger, failure, this.#round());
    const { backoff } = this.ledger;
    if (backoff && backoff !== before) {
      this.news.push({ reason: backoff.reason, message: describeBackoff(backoff), warning: true });
    }
    if (!this.#givesUp) return;
    const target = clamp(this.#staying.length, this.#bounds.min, this.ledger.target);
    this.ledger = { ...this.ledger, target };
  }

  removeFailed(): void {
    const removed = new Set(this.ledger.removals.map(({ id }) => id));
    const failed = this.#situation.machines.filter((one) => !removed.has(one.id) && this.#isBeyondHope(one));
    for (const machine of failed) {
      const extra =
        machine.failure === "neverJoined" && this.#givesUp && this.ledger.target > this.#bounds.min;
      if (extra) this.ledger = { ...this.ledger, target: this.ledger.target - 1 };
      this.#remove(machine, { reason: "Failed", why: machine.why ?? "it failed", extra, step: "drained" });
    }
    const [first] = failed.filter(({ failure }) => failure === "neverJoined");
    if (!first) return;
    const waited = formatDuration((first.joinBy ?? 0) - (first.since ?? 0));
    const why = `${first.id} did not join the cluster within ${waited}. Check its start-up script and network.`;
    this.#fail({ reason: NEVER_JOINED, why, outOfResources: false });
  }

  #isBeyondHope(machine: Machine): boolean {
    const { podsOn, brake, now } = this.#situation;
    if (machine.failure === "stopped") return true;
    if (!machine.failure || machine.pinned || !podsOn(machine).filter(isWorkload).every(isStranded))
      return false;
    if (machine.failure === "neverJoined") return true;
    return !brake && now - Date.parse(readyCondition(machine.node).lastTransitionTime ?? "") > LOST_MS;
  }

  replaceInterrupted(): void {
    const { cloud, now } = this.#situation;
    for (const machine of this.#staying) {
      const notice = machine.phase === "Draining" && interruptionOf(machine, cloud);
      if (!notice) continue;
      const { ceiling } = this.#bounds;
      const extra = wantedSize(this.ledger) < ceiling && !cloud.cannotGrow && !launchesHeld(this.ledger, now);
      this.#remove(machine, { reason: "Interrupted", why: describeNotice(notice), extra });
      this.ledger = { ...this.ledger, grewAt: now };
    }
  }

  /** A machine that is still there is quicker than any launch. */
  cancelForGrowth(): void {
    const missing = Math.max(0, this.ledger.target - this.#staying.length);
    const healthy = new Set(
      this.#situation.machines
        .filter(
          (one) => isMember(one) && isNodeReady(one.node) && !interruptionOf(one, this.#situation.cloud),
        )
        .map(({ id }) => id),
    );
    const undoable = this.ledger.removals.filter(
      (one) => isOurChoice(one) && canUndo(one) && healthy.has(one.id),
    );
    for (const removal of undoable.slice(0, missing)) this.#keep(removal, "the group needs it again");
  }

  removeSurplus(): void {
    const { cloud, group } = this.#situation;
    const staying = this.#staying;
    const places = (): number => (cloud.size?.desired ?? Number.POSITIVE_INFINITY) - wantedSize(this.ledger);
    const over = staying.length - this.ledger.target;
    // Machines beyond the desired size are the cloud's own affair, as when it rebalances zones.
    const count = cloud.trimsItself ? Math.min(over, places()) : over;
    if (count <= 0) return;
    const { victims, stuck } = cloud.cannotShrink
      ? { victims: [], stuck: cloud.cannotShrink }
      : chooseSurplus({ ...this.#situation, ledger: this.ledger, staying, count });
    this.stuck = stuck;
    const why = group.metadata.deletionTimestamp
      ? "its NodeGroup is being deleted"
      : `the group has ${staying.length} machines and should have ${this.ledger.target}`;
    for (const machine of victims) this.#remove(machine, { reason: "Surplus", why, extra: places() > 0 });
  }

  /** Growth can use up the room that a machine on its way out was given. It then shares its successor's place. */
  keepUnderCeiling(): void {
    const { cloud, machines } = this.#situation;
    const limit = Math.max(this.#bounds.ceiling, cloud.size?.desired ?? machines.filter(isMember).length);
    const extras = this.ledger.removals.filter((one) => one.extra && isUnsent(one)).map(({ id }) => id);
    const over = Math.max(0, wantedSize(this.ledger) - limit);
    this.ledger = changeRemovals(this.ledger, extras.slice(0, over), { extra: false });
  }

  trimPlannedZones(): void {
    const missing = this.ledger.target - this.#staying.length;
    const kept = missing > 0 ? this.ledger.plannedZones?.slice(-missing) : undefined;
    this.ledger = { ...this.ledger, plannedZones: kept };
  }
}

/** What the ledger should say, given one reading of the cloud and the cluster. */
export function decide(ledger: Ledger, situation: Situation): Decision {
  const decider = new Decider(ledger, situation);
  decider.followRemovals();
  if (!situation.group.spec.paused) {
    decider.keepWithinBounds();
    decider.followLaunches();
    decider.removeFailed();
    decider.replaceInterrupted();
    decider.cancelForGrowth();
    decider.removeSurplus();
    decider.keepUnderCeiling();
    decider.trimPlannedZones();
  }
  return { ledger: decider.ledger, news: decider.news, stuck: decider.stuck };
}
