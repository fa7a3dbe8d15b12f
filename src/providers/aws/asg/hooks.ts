// Serves our two lifecycle hooks from the instances' states. Events can be lost, and states cannot.

import { CONDITIONS } from "../../../api/conditions.ts";
import { HOOKS } from "../../../api/marks.ts";
import { isManaged } from "../../../api/node-group.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import type { AwsGroup } from "../client/group.ts";
import { completeHook, extendHook, HOOK_SECONDS, LONGEST_HOOK_SECONDS } from "../client/hooks.ts";
import { drainNotices, isNodeReady, isParked, isPooled, type Machine } from "../../../inventory/inventory.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { formatDuration, MINUTE, SECOND } from "../../../runtime/time.ts";
import { isClear } from "../../../cluster/clearance.ts";
import { type Condition, conditionTrue } from "../../../controller/nodegroup/conditions.ts";
import { drainOutOfService, isOutOfService } from "../../../controller/nodes/drains.ts";
import type { Step } from "../../provider.ts";
import type { AwsPass } from "./size-calls.ts";

/** The boot gate completes the warming pass itself. These are for a machine on which it could not. */
const WARMING_MS = { plain: 2 * MINUTE, prePull: 15 * MINUTE };
/** Another hook may hold a machine in the same state for an hour. */
const REPEAT_MS = 10 * SECOND;
const HOOK_MS = HOOK_SECONDS * SECOND;
const HEARTBEAT_MS = HOOK_MS / 3;

/** The last heartbeat is sent when its time has come, however recent the one before. */
type Verb = "CONTINUE" | "ABANDON" | "heartbeat" | "last heartbeat";

async function isDrained(pass: AwsPass, machine: Machine, deadline?: number): Promise<boolean> {
  const notices = isNodeReady(machine.node) ? drainNotices(machine.node) : [];
  // An open drain may be waiting for volumes, or its owner may have died. A drain of ours settles both.
  const ended =
    notices.every(({ drained }) => drained) || notices.some((one) => isOutOfService(one) && one.drained);
  if (ended && (await isClear(pass.term, machine))) return true;
  drainOutOfService(pass, machine, deadline);
  return false;
}

function hasWarmed({ cloud, now }: AwsPass, { node, since = 0 }: Machine): boolean {
  const { gate, prePull } = inspectUserData(cloud.launch?.userData ?? "");
  // Without a gate the kubelet is the last thing that user data starts.
  if (gate === "none" && node) return true;
  return now - since > WARMING_MS[prePull ? "prePull" : "plain"];
}

/** AWS counts a machine once its hook ends, and a refresh then terminates the one that it replaces. */
async function verdictOnLaunch({ term, group, now }: AwsPass, machine: Machine): Promise<Verb> {
  const { node, joinBy, failure, removal } = machine;
  if (removal?.step === "sent") return "heartbeat";
  if (failure === "neverJoined" || (failure === "unusable" && removal)) {
    const due = !group.spec.paused && (!removal || removal.step === "drained");
    return due && (await isClear(term, machine)) ? "ABANDON" : "heartbeat";
  }
  // Past its time with no proof that it has failed, it may well be running pods.
  if (joinBy !== undefined) return now < joinBy ? "heartbeat" : "CONTINUE";
  return node && isParked(node) ? "heartbeat" : "CONTINUE";
}

export class HookStep implements Step<AwsGroup> {
  readonly condition = CONDITIONS.hooks;
  /** When each call may be made again, for a machine's present stay in a wait state. */
  readonly #notBefore = new Map<string, number>();

  async run(pass: AwsPass): Promise<Condition | undefined> {
    const { machines, status, group, term } = pass;
    if (!isManaged(group) && !status.held?.hooks) return undefined;
    const isWaiting = ({ cloudState }: Machine): boolean =>
      status.held?.hooks === true && cloudState.endsWith(":Wait");
    // Pods can reach an ungated pool member before its taint does.
    const exposed = machines.filter((one) => isPooled(one) && isNodeReady(one.node) && !isWaiting(one));
    await eachOf(exposed, 10, (machine) => isDrained(pass, machine));
    if (!status.held?.hooks || term.dryRun) return undefined;
    for (const [key, at] of this.#notBefore) if (at <= pass.now) this.#notBefore.delete(key);
    await eachOf(machines.filter(isWaiting), 10, (machine) =>
      machine.cloudState === "Pending:Wait"
        ? this.#serveLaunch(pass, machine)
        : this.#serveLeaving(pass, machine),
    );
    return conditionTrue("HooksServed", `The controller completes ${HOOKS.launch} and ${HOOKS.terminate}.`);
  }

  async #serveLaunch(pass: AwsPass, machine: Machine): Promise<void> {
    const verb = await verdictOnLaunch(pass, machine);
    if (!(await this.#call(pass, machine, HOOKS.launch, verb)) || verb !== "ABANDON") return;
    const message = `${machine.id} had no usable Node within ${formatDuration(pass.timings.joinMs)}, so its launch is abandoned and AWS replaces it. Check its image, user data and network.`;
    pass.tell("LaunchAbandoned", message, true);
  }

  async #serveLeaving(pass: AwsPass, machine: Machine): Promise<void> {
    const { cloudState, since = pass.now } = machine;
    // Past our patience, a blocked drain is left to the hook's time-out. It is never called complete.
    const lastHeartbeat = since + Math.min(pass.timings.drainMs, LONGEST_HOOK_SECONDS * SECOND - HOOK_MS);
    const drained = await isDrained(pass, machine, lastHeartbeat + HOOK_MS);
    const late = drained ? -1 : pass.now - lastHeartbeat;
    if (late >= HEARTBEAT_MS) return;
    // "Warmed:Pending:Wait" is a new member or a returning one, and only trying each hook tells which.
    const hooks = cloudState === "Warmed:Pending:Wait" ? [HOOKS.terminate, HOOKS.launch] : [HOOKS.terminate];
    for (const hook of hooks) {
      const done = drained && (hook === HOOKS.terminate || hasWarmed(pass, machine));
      const heartbeat = late < 0 ? "heartbeat" : "last heartbeat";
      await this.#call(pass, machine, hook, done ? "CONTINUE" : heartbeat);
    }
  }

  /** True where this call ended the machine's wait on the hook. */
  async #call(pass: AwsPass, machine: Machine, hook: string, verb: Verb): Promise<boolean> {
    const { id, cloudState, since } = machine;
    const key = [id, cloudState, since, hook, verb].join(" ");
    if (this.#notBefore.has(key)) return false;
    const action = { AutoScalingGroupName: pass.cloud.name, LifecycleHookName: hook, InstanceId: id };
    if (verb !== "CONTINUE" && verb !== "ABANDON") {
      await extendHook(pass.term.aws, action);
      this.#notBefore.set(key, pass.now + HEARTBEAT_MS);
      return false;
    }
    const ended = await completeHook(pass.term.aws, action, verb);
    // Repeated on a stale reading, the end of a member's warming would end its wait on the way into service.
    const lag = ended && since !== undefined ? pass.timings.settleMs : 0;
    this.#notBefore.set(key, pass.now + REPEAT_MS + lag);
    if (!ended) return false;
    pass.log.info({ instance: id, state: cloudState, result: verb }, `Completed the hook ${hook}`);
    pass.againIn(SECOND / 4);
    return true;
  }
}
