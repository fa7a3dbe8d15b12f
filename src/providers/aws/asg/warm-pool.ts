import { TerminateInstancesCommand } from "@aws-sdk/client-ec2";
import { CONDITIONS } from "../../../api/conditions.ts";
import { awsErrorOf } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { putOurHooks } from "../client/hooks.ts";
import { powerOf } from "../client/power.ts";
import { deletePool, hasPool, type PoolSettings, poolOf, putPool } from "../client/warm-pool.ts";
import { isMember, isPooled, type Machine } from "../../../inventory/inventory.ts";
import { messageOf, TerminalError } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import { isClear } from "../../../cluster/clearance.ts";
import { type Condition, conditionTrue, conditionFalse } from "../../../controller/nodegroup/conditions.ts";
import type { Step } from "../../provider.ts";
import { removeHooks } from "./release.ts";
import { hold } from "./held.ts";
import { isBottlerocket } from "./protection.ts";
import { releaseOf } from "./release-pass.ts";
import type { AwsPass } from "./size-calls.ts";
import { lostImages, poolFinding } from "./warm-pool-findings.ts";

const HOOK_CHECK_MS = 30 * SECOND;
const REFUSALS = /^(ValidationError|InvalidParameterException|InvalidRequestException)$/;
const UPDATING = conditionFalse("Updating", "The warm pool is being brought to its declared settings.");
const HELD_BY_PAUSE = conditionFalse("Paused", "The warm pool differs from the spec. Unset spec.paused to mend it.");

/** The hooks stay until the last member has been drained under them, and for the length of a refresh. */
async function removePool(pass: AwsPass): Promise<Condition | undefined> {
  const { cloud, term, status } = pass;
  const pool = poolOf(cloud);
  if (status.held?.pool && pool) {
    if (cloud.eks?.status === "UPDATING" || !(await deletePool(term.aws, cloud, pool))) {
      if (!term.dryRun) pass.againIn(2 * SECOND);
      return conditionTrue("Deleting", "The spec no longer has the warm pool, so it is being emptied and deleted.");
    }
    pass.tell("WarmPoolDeleted", "Deleted the warm pool, which the spec no longer has.");
  }
  if (status.held?.pool) await hold(pass, { pool: undefined });
  const deleting = cloud.asg.WarmPoolConfiguration?.Status === "PendingDelete" || (status.held?.pool && pool);
  if (!status.held?.hooks || cloud.rollout) return undefined;
  if (deleting || (await removeHooks(releaseOf(pass)))) pass.againIn(2 * SECOND);
  return undefined;
}

/** Stopped and Hibernated count as one: AWS stops a machine that it cannot hibernate. */
const isOutdated = ({ outdated, cloudState }: Machine, { state }: PoolSettings): boolean =>
  outdated || (cloudState === "Warmed:Running") !== (state === "Running");

/** AWS leaves pool members as they were made. A third go at a time, so the pool is never empty. */
async function replaceOutdated(pass: AwsPass, isDue: (member: Machine) => boolean): Promise<void> {
  const { machines, cloud, term, status } = pass;
  const pool = machines.filter(isPooled);
  // A member that is being drawn into service must not be hit, so the group has to be at rest.
  const resting = machines.filter(isMember).length >= cloud.size.desired && !status.ledger?.aws?.former;
  if (!resting || cloud.rollout || pool.some(({ state }) => state === "warming")) return;
  const due = pool.filter(isDue).slice(0, Math.ceil(pool.length / 3));
  if (due.length === 0) return;
  const clear = await Promise.all(due.map((machine) => isClear(term, machine)));
  const power = await powerOf(term.aws, due);
  const InstanceIds = due
    .filter(
      ({ id, cloudState }, index) =>
        clear[index] && power.get(id) === (cloudState === "Warmed:Running" ? "on" : "stopped"),
    )
    .map(({ id }) => id);
  if (InstanceIds.length === 0) return;
  await term.aws.ec2.send(new TerminateInstancesCommand({ InstanceIds }));
  pass.tell(
    "WarmPoolRenewed",
    `Replacing ${InstanceIds.join(", ")} in the warm pool: its launch template or its state has changed.`,
  );
  pass.againIn(SECOND);
}

export class WarmPoolStep implements Step<AwsGroup> {
  readonly condition = CONDITIONS.warmPool;
  readonly #hooksCheckedAt = new Map<string, number>();
  /** By group, the members that were stopped before its pool was to hibernate. Others would only be stopped again. */
  readonly #stoppedBefore = new Map<string, string[]>();

  async run(pass: AwsPass): Promise<Condition | undefined> {
    const { cloud, group } = pass;
    const declared = group.spec.aws?.warmPool;
    if (cloud.deleting) return undefined;
    if (!declared) return group.spec.paused ? undefined : removePool(pass);
    if (cloud.launch?.lifecycle !== "on-demand" || cloud.eks?.capacityType === "SPOT") {
      const message = `AWS allows no warm pool on "${cloud.name}", which launches Spot instances. Remove spec.aws.warmPool, or use an On-Demand group.`;
      return conditionFalse("SpotNotSupported", message);
    }
    const wanted = { ...declared, reuseOnScaleIn: declared.reuseOnScaleIn && !isBottlerocket(cloud) };
    const asDeclared = hasPool(cloud, wanted);
    if (group.spec.paused) return asDeclared ? poolFinding(pass, declared) : HELD_BY_PAUSE;
    const useless = lostImages(cloud, declared);
    if (useless && !poolOf(cloud)) return useless;
    // The hooks come first, or the first members would be stopped in the middle of their user data.
    await this.#keepHooks(pass);
    if (!asDeclared) return this.#putPool(pass, wanted);
    await hold(pass, { pool: true });
    const stopped = this.#stoppedBefore.get(cloud.name) ?? [];
    const isLeftOver = ({ id, cloudState }: Machine): boolean =>
      cloudState === "Warmed:Stopped" && stopped.includes(id);
    await replaceOutdated(pass, (member) => isOutdated(member, declared) || isLeftOver(member));
    return pass.machines.some(isLeftOver) ? UPDATING : poolFinding(pass, declared);
  }

  async #keepHooks(pass: AwsPass): Promise<void> {
    const { name } = pass.cloud;
    const checked = pass.now - (this.#hooksCheckedAt.get(name) ?? Number.NEGATIVE_INFINITY) < HOOK_CHECK_MS;
    if (checked && pass.status.held?.hooks) return;
    await hold(pass, { hooks: true });
    const written = await putOurHooks(pass.term.aws, name);
    if (written.length > 0) pass.tell("HooksSet", `Set the lifecycle hooks ${written.join(" and ")}.`);
    this.#hooksCheckedAt.set(name, pass.now);
  }

  async #putPool(pass: AwsPass, wanted: PoolSettings): Promise<Condition> {
    const { cloud, term } = pass;
    const busy =
      cloud.asg.WarmPoolConfiguration?.Status === "PendingDelete" || cloud.eks?.status === "UPDATING";
    if (!busy) {
      await hold(pass, { pool: true });
      if (poolOf(cloud)?.state !== wanted.state) {
        const members = wanted.state === "Hibernated" ? pass.machines.filter(isPooled) : [];
        this.#stoppedBefore.set(
          cloud.name,
          members.map(({ id }) => id),
        );
      }
      await putPool(term.aws, cloud, wanted).catch((error) => {
        if (!REFUSALS.test(awsErrorOf(error)?.code ?? "")) throw error;
        const message = `${messageOf(error)} Change spec.aws.warmPool or the group.`;
        throw new TerminalError("WarmPoolRefused", message, { cause: error });
      });
      pass.tell("WarmPoolSet", `Set the warm pool: ${wanted.state}, at least ${wanted.minSize}.`);
    }
    if (!term.dryRun) pass.againIn(busy ? 2 * SECOND : SECOND / 2);
    return UPDATING;
  }
}
