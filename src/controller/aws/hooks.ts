// Serves our two lifecycle hooks from the instances' states. Events can be lost, and states cannot.

import { CONDITIONS } from "../../api/conditions.ts";
import { HOOKS } from "../../api/marks.ts";
import { isManaged } from "../../api/node-group.ts";
import { inspectUserData } from "../../bootgate/detect.ts";
import type { AwsGroup } from "../../cloud/aws/group.ts";
import { completeHook, extendHook, HOOK_SECONDS } from "../../cloud/aws/hooks.ts";
import { drainNotices, isNodeReady, isPooled, type Machine } from "../../inventory/inventory.ts";
import { eachOf } from "../../runtime/collections.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";
import { isClear } from "../groups/clearance.ts";
import { type Finding, fine } from "../groups/conditions.ts";
import { drainOutOfService, isOutOfService } from "../groups/drains.ts";
import type { Step } from "../groups/driver.ts";
import type { AwsPass } from "./size-calls.ts";

/** The boot gate completes the warming pass itself. These are for a machine on which it could not. */
const WARMING_MS = { plain: 2 * MINUTE, prePull: 15 * MINUTE };
/** Another hook may hold a machine in the same state for an hour. */
const REPEAT_MS = 10 * SECOND;
const HEARTBEAT_MS = (HOOK_SECONDS * SECOND) / 3;

async function isDrained(pass: AwsPass, machine: Machine): Promise<boolean> {
  const notices = isNodeReady(machine.node) ? drainNotices(machine.node) : [];
  // An open drain may be waiting for volumes, or its owner may have died. A drain of ours settles both.
  const ended =
    notices.every(({ drained }) => drained) || notices.some((one) => isOutOfService(one) && one.drained);
  if (ended && (await isClear(pass.term, machine))) return true;
  drainOutOfService(pass, machine);
  return false;
}

function hasWarmed({ cloud, now }: AwsPass, { node, since = 0 }: Machine): boolean {
  const { gate, prePull } = inspectUserData(cloud.launch?.userData ?? "");
  // Without a gate the kubelet is the last thing that user data starts.
  if (gate === "none" && node) return true;
  return now - since > WARMING_MS[prePull ? "prePull" : "plain"];
}

export class HookStep implements Step<AwsGroup> {
  readonly condition = CONDITIONS.hooks;
  /** When each call was last made, for a machine's present stay in a wait state. */
  readonly #calls = new Map<string, number>();

  async run(pass: AwsPass): Promise<Finding | undefined> {
    const { machines, status, group, term } = pass;
    if (!isManaged(group) && !status.held?.hooks) return undefined;
    const isWaiting = ({ cloudState }: Machine): boolean =>
      status.held?.hooks === true && cloudState.endsWith(":Wait");
    // Pods can reach an ungated pool member before its taint does.
    const exposed = machines.filter((one) => isPooled(one) && isNodeReady(one.node) && !isWaiting(one));
    await eachOf(exposed, 10, (machine) => isDrained(pass, machine));
    if (!status.held?.hooks || term.dryRun) return undefined;
    for (const [key, at] of this.#calls) if (pass.now - at > HEARTBEAT_MS) this.#calls.delete(key);
    await eachOf(machines.filter(isWaiting), 10, (machine) => this.#serve(pass, machine));
    return fine("HooksServed", `The controller completes ${HOOKS.launch} and ${HOOKS.terminate}.`);
  }

  async #serve(pass: AwsPass, machine: Machine): Promise<void> {
    const { cloudState, since = 0 } = machine;
    if (cloudState === "Pending:Wait") return this.#call(pass, machine, HOOKS.launch, "complete");
    // "Warmed:Pending:Wait" is a new member or a returning one, and only trying each hook tells which.
    const hooks = cloudState === "Warmed:Pending:Wait" ? [HOOKS.terminate, HOOKS.launch] : [HOOKS.terminate];
    const drained = await isDrained(pass, machine);
    for (const hook of hooks) {
      const done = drained && (hook === HOOKS.terminate || hasWarmed(pass, machine));
      // Past its patience, a blocked drain is left to the hook's time-out. It is never called complete.
      const patient = drained || pass.now - since < pass.timings.drainMs;
      if (done || patient) await this.#call(pass, machine, hook, done ? "complete" : "extend");
    }
  }

  async #call(pass: AwsPass, machine: Machine, hook: string, verb: "complete" | "extend"): Promise<void> {
    const { id, cloudState, since } = machine;
    const key = [id, cloudState, since, hook, verb].join(" ");
    const waited = pass.now - (this.#calls.get(key) ?? Number.NEGATIVE_INFINITY);
    if (waited < (verb === "complete" ? REPEAT_MS : HEARTBEAT_MS)) return;
    const action = { AutoScalingGroupName: pass.cloud.name, LifecycleHookName: hook, InstanceId: id };
    const open = await (verb === "complete" ? completeHook : extendHook)(pass.term.aws, action);
    this.#calls.set(key, pass.now);
    if (!open || verb === "extend") return;
    pass.log.info({ instance: id, state: cloudState }, `Completed the hook ${hook}`);
    pass.againIn(SECOND / 4);
  }
}
