import { isOurChoice, type LaunchFailure, type Ledger, type Removal } from "../api/ledger.ts";
import { isArriving, type NodeGroup } from "../api/node-group.ts";
import type { CloudGroup, CloudSize } from "../inventory/cloud-group.ts";
import { describeNotice, isMember, isNodeReady, type Machine } from "../inventory/inventory.ts";
import { DO_NOT_DISRUPT } from "../planner/annotations.ts";
import { clamp } from "../runtime/collections.ts";
import { formatDuration, kubeTime, MINUTE } from "../runtime/time.ts";
import { backOff, describeBackoff, removeBackoff, launchesHeld, NEVER_JOINED } from "../ledger/launch-backoff.ts";
import { type Bounds, boundsOf } from "../ledger/bounds.ts";
import {
  addRemoval,
  cancelRemoval,
  canUndo,
  changeRemovals,
  dropRemoval,
  isUnsent,
  wantedSize,
} from "../ledger/ledger.ts";
import { ageBackoffs } from "../ledger/removal-backoff.ts";
import { whyCancelled } from "./removal-cancel.ts";
import { type Circumstances, failedToJoin, interruptionOf, isBeyondHope, stepOf } from "./removal-steps.ts";
import { chooseSurplus, nameOf, whyMachineIsKept } from "./methods/surplus.ts";
import { sizeInMachines } from "../ledger/units.ts";

export interface Situation extends Circumstances {
  group: NodeGroup;
  cloud: CloudGroup;
  machines: readonly Machine[];
  /** With `alongside`, the others that go, its pods must make do with the nodes that remain. */
  whyNotDrain(machine: Machine, alongside?: readonly Machine[]): string | undefined;
  workloadsOn(machine: Machine): Removal["workloads"];
  /** As the cloud reported it. */
  failure?: LaunchFailure;
  /** A machine has joined since the last decision. */
  joined: boolean;
  backoffMs: number;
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
  /** Why a machine stays past its lifetime. */
  overdue?: string;
}

/** Before a machine's end, there is no more time to wait for anything. */
const LAST_CALL_MS = 5 * MINUTE;
/** How long Capacity Rebalancing gets to take the machine that it has replaced. */
const REBALANCE_MS = 10 * MINUTE;

/** Works the ledger forward, one concern at a time. */
class Decider {
  ledger: Ledger;
  stuck: string | undefined;
  overdue: string | undefined;
  readonly news: News[] = [];
  readonly #situation: Situation;
  readonly #bounds: Bounds;
  readonly #size: CloudSize;

  constructor(ledger: Ledger, situation: Situation) {
    this.ledger = ledger;
    this.#situation = situation;
    this.#bounds = boundsOf(situation.group, situation.cloud);
    this.#size = sizeInMachines(situation.cloud);
  }

  /** Members that no removal names, as the ledger stands now. */
  get #staying(): Machine[] {
    const removed = new Set(this.ledger.removals.map(({ id }) => id));
    return this.#situation.machines.filter((machine) => isMember(machine) && !removed.has(machine.id));
  }

  /** Only our own planner gives machines up. A fixed size stands, and cluster-autoscaler does it itself. */
  get #givesUp(): boolean {
    return this.#situation.group.spec.autoscaling?.engine === "Builtin" && !this.#situation.cloud.rollout;
  }

  get #canLaunch(): boolean {
    return !this.#situation.cloud.cannotGrow && !launchesHeld(this.ledger, this.#situation.now);
  }

  get #hasRoom(): boolean {
    return wantedSize(this.ledger) < this.#bounds.ceiling;
  }

  /** Every machine that was asked for has come. */
  get #isComplete(): boolean {
    const staying = this.#staying;
    return staying.length >= this.ledger.target && !staying.some(isArriving);
  }

  #isEnding({ endsAt = Number.POSITIVE_INFINITY }: Machine): boolean {
    return endsAt - this.#situation.now < LAST_CALL_MS;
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
  }

  #followUnsent(removal: Removal, machine: Machine): void {
    const { cloud, now } = this.#situation;
    const noReplacement = removal.launchFirst && machine.endsAt === undefined && !this.#canLaunch;
    const why = noReplacement ? "no replacement can be launched" : whyCancelled(removal, machine, cloud);
    if (why && machine.state !== "stopped" && canUndo(removal)) {
      this.#keep(removal, why);
      return;
    }
    const step = stepOf(removal, machine, this.#situation);
    const mayDrain = (this.#isComplete && this.#canLaunch) || this.#isEnding(machine) || step === "drained";
    if (removal.launchFirst && mayDrain) {
      this.ledger = changeRemovals(this.ledger, [removal.id], { launchFirst: undefined, since: now });
    }
    if (step !== removal.step) this.ledger = changeRemovals(this.ledger, [removal.id], { step });
  }

  #keep(removal: Removal, why: string, undo = cancelRemoval): void {
    this.ledger = undo(this.ledger, removal);
    this.news.push({ reason: "RemovalCancelled", message: `Keeping ${removal.id}: ${why}.` });
  }

  #remove(machine: Machine, removal: Pick<Removal, "reason" | "why" | "extra"> & Partial<Removal>): void {
    const { id, node } = machine;
    this.ledger = addRemoval(this.ledger, { id, since: this.#situation.now, ...removal });
    const message = `Removing ${id}${node ? ` (${node.metadata.name})` : ""}: ${removal.why}.`;
    this.news.push({ reason: `Machine${removal.reason}`, message, warning: machine.failure !== undefined });
  }

  keepWithinBounds(): void {
    const target = clamp(this.ledger.target, this.#bounds.min, this.#bounds.max);
    const grewAt = target > this.ledger.target ? this.#situation.now : this.ledger.grewAt;
    this.ledger = { ...this.ledger, target, grewAt };
  }

  followLaunches(): void {
    const { group, failure, joined } = this.#situation;
    // A machine that was given up can still come, in another zone or late, and its pods still want it.
    if (this.ledger.backoff && group.spec.autoscaling) {
      const places = this.#size.desired - (wantedSize(this.ledger) - this.ledger.target);
      const arrived = Math.min(this.#staying.length, places, this.#bounds.max);
      this.ledger = { ...this.ledger, target: Math.max(this.ledger.target, arrived) };
    }
    this.ledger = removeBackoff(this.ledger, this.#round(), joined);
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
    const failed = this.#situation.machines.filter(
      (one) => !removed.has(one.id) && isBeyondHope(one, this.#situation),
    );
    for (const machine of failed) this.#removeOneFailed(machine);
    const first = failed.find(failedToJoin);
    if (!first) return;
    const waited = formatDuration((first.joinBy ?? 0) - (first.since ?? 0));
    const why = first.startupTaint
      ? `${nameOf(first)} still had the start-up taint ${first.startupTaint} after ${waited}. Check the DaemonSet that lifts it.`
      : `${first.id} did not join the cluster within ${waited}. Check its start-up script and network.`;
    this.#fail({ reason: NEVER_JOINED, why, outOfResources: false });
  }

  #removeOneFailed(machine: Machine): void {
    const { failure, why = "it failed" } = machine;
    const { target } = this.ledger;
    // One that the cloud launched beyond the target has no place in it to give up.
    const holdsPlace = this.#staying.length <= target;
    if (failure === "nodeDeleted") {
      this.#remove(machine, { reason: "Failed", why, extra: holdsPlace && this.#hasRoom });
      return;
    }
    const extra = failedToJoin(machine) && this.#givesUp && holdsPlace && target > this.#bounds.min;
    if (extra) this.ledger = { ...this.ledger, target: target - 1 };
    // A Ready Node must be cordoned first: it could take pods at any moment.
    if (failure === "unusable") this.#remove(machine, { reason: "Unusable", why, extra });
    else this.#remove(machine, { reason: "Failed", why, extra, step: "drained" });
  }

  replaceInterrupted(): void {
    const { cloud, now } = this.#situation;
    for (const machine of this.#staying) {
      const notice = machine.phase === "Draining" && interruptionOf(machine, cloud);
      if (!notice) continue;
      const extra = this.#hasRoom && this.#canLaunch;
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
    for (const removal of undoable.slice(0, missing))
      this.#keep(removal, "the group needs it again", (ledger, { id }) => dropRemoval(ledger, id));
  }

  removeSurplus(): void {
    const { cloud, group, workloadsOn, now } = this.#situation;
    const staying = this.#staying;
    const places = (): number =>
      (cloud.size ? this.#size.desired : Number.POSITIVE_INFINITY) - wantedSize(this.ledger);
    const over = staying.length - this.ledger.target;
    const joinedAt = this.#situation.joined ? now : (group.status?.joins?.at(-1)?.at ?? 0);
    const rebalancing =
      cloud.replacesSpot &&
      now - joinedAt < REBALANCE_MS &&
      staying.some(({ lifecycle }) => lifecycle === "spot");
    // Machines beyond the desired size are the cloud's own affair, as when it rebalances zones.
    const count = cloud.trimsItself || rebalancing ? Math.min(over, places()) : over;
    if (count <= 0 || cloud.rollout) return;
    const { victims, stuck } = cloud.cannotShrink
      ? { victims: [], stuck: cloud.cannotShrink }
      : chooseSurplus({ ...this.#situation, staying, count, unasked: places() <= 0 });
    this.stuck = stuck;
    const why = group.metadata.deletionTimestamp
      ? "its NodeGroup is being deleted"
      : `the group has ${staying.length} machines and should have ${this.ledger.target}`;
    for (const machine of victims) {
      this.#remove(machine, { reason: "Surplus", why, extra: places() > 0, workloads: workloadsOn(machine) });
    }
  }

  /** One at a time, unless the cloud will end them whatever we do. */
  replaceExpired(): void {
    const { cloud, workloadsOn, now } = this.#situation;
    const due = this.#staying
      .filter(
        ({ phase, node, replaceAt = Number.POSITIVE_INFINITY }) =>
          phase === "Ready" && node && replaceAt <= now,
      )
      .sort((a, b) => (a.replaceAt ?? 0) - (b.replaceAt ?? 0));
    for (const machine of due) {
      const { endsAt } = machine;
      const extra = this.#hasRoom && this.#canLaunch;
      const isItsTurn =
        this.ledger.removals.length === 0 && this.#isComplete && this.#canLaunch && !cloud.cannotShrink;
      if (!isItsTurn && !(endsAt !== undefined && (extra || this.#isEnding(machine)))) continue;
      const kept = endsAt === undefined ? this.#whyNotExpire(machine) : undefined;
      if (kept) {
        this.overdue ??= `${nameOf(machine)} is past its lifetime, and stays because ${kept}`;
        continue;
      }
      const why =
        endsAt === undefined
          ? "it has reached its maximum lifetime"
          : `the cloud ends it at ${kubeTime(endsAt)}`;
      this.#remove(machine, {
        reason: "Expired",
        why,
        extra,
        launchFirst: extra || undefined,
        workloads: workloadsOn(machine),
      });
      this.ledger = { ...this.ledger, grewAt: now };
    }
  }

  /** It gets a replacement, so what only forbids a scale-down does not hold. */
  #whyNotExpire(machine: Machine): string | undefined {
    const annotated = machine.node?.metadata.annotations?.[DO_NOT_DISRUPT] === "true";
    const node = annotated ? machine.node : undefined;
    return whyMachineIsKept({ ...machine, node, needed: undefined }) ?? this.#situation.whyNotDrain(machine);
  }

  /** Growth can use up the room that a machine on its way out was given. It then shares its successor's place. */
  keepUnderCeiling(): void {
    const limit = Math.max(this.#bounds.ceiling, this.#size.desired);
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
  const decider = new Decider(ageBackoffs(ledger, situation.group, situation.now), situation);
  decider.followRemovals();
  if (!situation.group.spec.paused) {
    decider.keepWithinBounds();
    decider.followLaunches();
    decider.removeFailed();
    decider.replaceInterrupted();
    decider.cancelForGrowth();
    decider.removeSurplus();
    decider.replaceExpired();
    decider.keepUnderCeiling();
    decider.trimPlannedZones();
  }
  return { ledger: decider.ledger, news: decider.news, stuck: decider.stuck, overdue: decider.overdue };
}
