// Serves our two lifecycle hooks from the instances' states. Events can be lost, and states cannot.

import { CONDITIONS, conditionTrue } from "../../../api/conditions.ts";
import { HOOKS } from "../../../api/marks.ts";
import { isManaged, type NodeGroup } from "../../../api/node-group.ts";
import { OUT_OF_SERVICE_EVENT } from "../../../api/termination.ts";
import { confirmSafeToStop } from "../../../cluster/stop-check.ts";
import {
  drainNotices,
  isNodeReady,
  isParked,
  isPooled,
  type Machine,
  storedInventory,
} from "../../../inventory/inventory.ts";
import { isDrained, isUnsent } from "../../../ledger/ledger.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { formatDuration, MINUTE, SECOND } from "../../../runtime/time.ts";
import type { SubReconciler, Timings } from "../../provider.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import type { AwsGroup } from "../client/group.ts";
import { completeHook, extendHook, HOOK_SECONDS, LONGEST_HOOK_SECONDS } from "../client/hooks.ts";
import type { AwsContext, AwsPlan, AwsState } from "../context.ts";

/** The boot gate completes the warm-up hook itself. These are for a machine on which it could not. */
const WARMING_MS = { plain: 2 * MINUTE, prePull: 15 * MINUTE };
/** Another hook may keep a machine in the same state for an hour. */
const REPEAT_MS = 10 * SECOND;
const RECHECK_MS = SECOND / 4;
const HOOK_MS = HOOK_SECONDS * SECOND;
const HEARTBEAT_MS = HOOK_MS / 3;
/** A hook lasts one time-out past its last heartbeat, and may have opened one before we saw it. */
const LONGEST_HOLD_MS = LONGEST_HOOK_SECONDS * SECOND - 2 * HOOK_MS;

/** The last heartbeat is sent when its time has come, however recent the one before. */
type Verb = "CONTINUE" | "ABANDON" | "heartbeat" | "last heartbeat";

/** What the work on several machines has led to so far. */
type Outcome = AwsPlan & Required<Pick<AwsPlan, "events" | "drains">>;

/** A failure on one machine loses nothing that was done for the others. */
async function forEach(
  machines: Machine[],
  work: (machine: Machine, outcome: Outcome) => Promise<void>,
): Promise<AwsPlan> {
  const outcome: Outcome = { events: [], drains: [] };
  return eachOf(machines, 10, (machine) => work(machine, outcome)).then(
    () => outcome,
    (error) => ({ ...outcome, error }),
  );
}

/** An open drain may be waiting for volumes, or its owner may have died. A drain of ours settles both. */
function drainHasEnded({ node }: Machine): boolean {
  const notices = isNodeReady(node) ? drainNotices(node) : [];
  return (
    notices.every(({ drained }) => drained) ||
    notices.some(({ eventId, drained }) => eventId === OUT_OF_SERVICE_EVENT && drained)
  );
}

/**
 * A blocked drain is never called complete: in the end it is left to the hook's own time-out. A machine that someone
 * else wants gone waits for the drain time-out. One that stops for a pool, or at our request, waits as long as it can.
 */
function lastHeartbeatOf({ timings, now }: Pick<AwsState, "timings" | "now">, machine: Machine): number {
  const { since = now, removal } = machine;
  const isOurDoing = isPooled(machine) || (removal && !isUnsent(removal));
  return since + (isOurDoing ? LONGEST_HOLD_MS : Math.min(timings.drainMs, LONGEST_HOLD_MS));
}

/** "Warmed:Pending:Wait" is a new member or a returning one, and only trying each hook tells which. */
function hooksOf(machine: Machine): string[] {
  if (isLaunching(machine)) return [HOOKS.launch];
  return machine.cloudState === "Warmed:Pending:Wait" ? [HOOKS.terminate, HOOKS.launch] : [HOOKS.terminate];
}

const isLaunching = ({ cloudState }: Machine): boolean => cloudState === "Pending:Wait";

function hasWarmed({ cloud, now }: AwsState, { node, since = 0 }: Machine): boolean {
  const { gate, prePull } = inspectUserData(cloud.launch?.userData ?? "");
  // Without a gate the kubelet is the last thing that user data starts.
  if (gate === "none" && node) return true;
  return now - since > WARMING_MS[prePull ? "prePull" : "plain"];
}

/** AWS counts a machine once its hook ends, and a refresh then terminates the one that it replaces. */
async function decideLaunch(context: AwsContext, { group, now }: AwsState, machine: Machine): Promise<Verb> {
  const { node, joinBy, failure, removal } = machine;
  if (removal && !isUnsent(removal)) return "heartbeat";
  if (failure === "neverJoined" || (failure === "unusable" && removal)) {
    const due = !group.spec.paused && (!removal || isDrained(removal));
    return due && (await confirmSafeToStop(context, machine)) ? "ABANDON" : "heartbeat";
  }
  // Past its time with no proof that it has failed, it may well be running pods.
  if (joinBy !== undefined) return now < joinBy ? "heartbeat" : "CONTINUE";
  return node && isParked(node) ? "heartbeat" : "CONTINUE";
}

export class HookReconciler implements SubReconciler<AwsGroup> {
  readonly condition = CONDITIONS.hooks;
  readonly #context: AwsContext;
  /** When each call may be made again, for a machine's present stay in a wait state. */
  readonly #notBefore = new Map<string, number>();

  constructor(context: AwsContext) {
    this.#context = context;
  }

  plan(state: AwsState): AwsPlan {
    const { machines, status, group } = state;
    const hooked = status.held?.hooks === true;
    if (!isManaged(group) && !hooked) return {};
    const isWaiting = ({ cloudState }: Machine): boolean => hooked && cloudState.endsWith(":Wait");
    // Pods can reach an ungated pool member before its taint does.
    const exposed = machines.filter((one) => isPooled(one) && isNodeReady(one.node) && !isWaiting(one));
    const drains = exposed.filter((one) => !drainHasEnded(one)).map((machine) => ({ machine }));
    const recheck = (): Promise<AwsPlan> =>
      forEach(exposed.filter(drainHasEnded), async (machine, outcome) => {
        if (!(await confirmSafeToStop(this.#context, machine))) outcome.drains.push({ machine });
      });
    if (!hooked || this.#context.dryRun) return { drains, calls: [recheck] };

    const waiting = machines.filter(isWaiting);
    const leaving = waiting
      .filter((one) => !isLaunching(one) && !drainHasEnded(one))
      .map((machine) => ({ machine, deadline: lastHeartbeatOf(state, machine) + HOOK_MS }));
    return {
      drains: [...drains, ...leaving],
      calls: [recheck, (current) => this.#serve(current, waiting)],
      condition: conditionTrue(
        "HooksServed",
        `The controller completes ${HOOKS.launch} and ${HOOKS.terminate}.`,
      ),
    };
  }

  /** Without a reading no hook is completed, but those that the last one showed to be needed are kept open. */
  async keepWaiting(group: NodeGroup, timings: Timings): Promise<void> {
    const { cache, clock, dryRun } = this.#context;
    const { held, cloudGroup: name } = group.status ?? {};
    if (!held?.hooks || !name || dryRun) return;
    const state = { group, cloud: { name }, timings, now: clock.now() };
    const isNeeded = (one: Machine): boolean =>
      isLaunching(one)
        ? state.now < (one.joinBy ?? 0)
        : state.now < lastHeartbeatOf(state, one) && !drainHasEnded(one);
    const waiting = storedInventory(group, cache, state.now).filter(
      (one) => one.cloudState.endsWith(":Wait") && isNeeded(one),
    );
    this.#forgetCalls(state.now);
    await eachOf(waiting, 10, (machine) =>
      eachOf(hooksOf(machine), 1, (hook) => this.#call(state, machine, hook, "heartbeat")),
    );
  }

  #forgetCalls(now: number): void {
    for (const [key, at] of this.#notBefore) if (at <= now) this.#notBefore.delete(key);
  }

  #serve(state: AwsState, waiting: Machine[]): Promise<AwsPlan> {
    this.#forgetCalls(state.now);
    return forEach(waiting, (machine, outcome) =>
      isLaunching(machine)
        ? this.#serveLaunch(state, machine, outcome)
        : this.#serveLeaving(state, machine, outcome),
    );
  }

  async #serveLaunch(state: AwsState, machine: Machine, outcome: Outcome): Promise<void> {
    const verb = await decideLaunch(this.#context, state, machine);
    if (!(await this.#call(state, machine, HOOKS.launch, verb))) return;
    outcome.requeueAfterMs = RECHECK_MS;
    const message = `${machine.id} had no usable Node within ${formatDuration(state.timings.joinMs)}, so its launch is abandoned and AWS replaces it. Check its image, user data and network.`;
    if (verb === "ABANDON") outcome.events.push({ reason: "LaunchAbandoned", message, warning: true });
  }

  async #serveLeaving(state: AwsState, machine: Machine, outcome: Outcome): Promise<void> {
    const lastHeartbeat = lastHeartbeatOf(state, machine);
    const ended = drainHasEnded(machine);
    const drained = ended && (await confirmSafeToStop(this.#context, machine));
    if (ended && !drained) outcome.drains.push({ machine, deadline: lastHeartbeat + HOOK_MS });
    const late = drained ? -1 : this.#context.clock.now() - lastHeartbeat;
    if (late >= HEARTBEAT_MS) return;
    const heartbeat = late < 0 ? "heartbeat" : "last heartbeat";
    await eachOf(hooksOf(machine), 1, async (hook) => {
      const done = drained && (hook === HOOKS.terminate || hasWarmed(state, machine));
      if (await this.#call(state, machine, hook, done ? "CONTINUE" : heartbeat))
        outcome.requeueAfterMs = RECHECK_MS;
    });
  }

  /** True where this call ended the machine's wait on the hook. */
  async #call(
    { group, cloud, timings }: Pick<AwsState, "group" | "timings"> & { cloud: { name: string } },
    machine: Machine,
    hook: string,
    verb: Verb,
  ): Promise<boolean> {
    const { aws, clock, log } = this.#context;
    const { id, cloudState, since } = machine;
    const key = [id, cloudState, since, hook, verb].join(" ");
    if (this.#notBefore.has(key)) return false;
    const action = { AutoScalingGroupName: cloud.name, LifecycleHookName: hook, InstanceId: id };
    if (verb !== "CONTINUE" && verb !== "ABANDON") {
      await extendHook(aws, action);
      this.#notBefore.set(key, clock.now() + HEARTBEAT_MS);
      return false;
    }
    const ended = await completeHook(aws, action, verb);
    // Repeated on a stale reading, the end of a member's warming would end its wait on the way into service.
    const lag = ended && since !== undefined ? timings.settleMs : 0;
    this.#notBefore.set(key, clock.now() + REPEAT_MS + lag);
    const fields = { group: group.metadata.name, instance: id, state: cloudState, result: verb };
    if (ended) log.info(fields, `Completed the hook ${hook}`);
    return ended;
  }
}
