import { CONDITIONS, conditionFalse, conditionTrue } from "../../../api/conditions.ts";
import { isPooled, type Machine } from "../../../inventory/inventory.ts";
import { messageOf, TerminalError } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { SubReconciler } from "../../provider.ts";
import { awsErrorOf } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { putOurHooks } from "../client/hooks.ts";
import { deletePool, hasPool, type PoolSettings, poolOf, putPool } from "../client/warm-pool.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { recordHeld } from "./held.ts";
import { isWarming, renewsPool, replaceMembers } from "./pool-renewal.ts";
import { isBottlerocket } from "./protection.ts";
import { removeHooks } from "./release.ts";
import { releaseOf, runRelease } from "./release-plan.ts";
import { lostImages, poolCondition } from "./warm-pool-condition.ts";

const HOOK_CHECK_MS = 30 * SECOND;
const REFUSALS = /^(ValidationError|InvalidParameterException|InvalidRequestException)$/;
const UPDATING = conditionFalse("Updating", "The warm pool is being brought to its declared settings.");
const PAUSED = conditionFalse(
  "Paused",
  "The warm pool differs from the spec. Unset spec.paused to update it.",
);

const DELETING = conditionTrue(
  "Deleting",
  "The spec no longer has the warm pool, so it is being emptied and deleted.",
);
const POLL_MS = 2 * SECOND;

const isBeingDeleted = ({ asg }: AwsGroup): boolean => asg.WarmPoolConfiguration?.Status === "PendingDelete";

/** The hooks stay until the last member has been drained under them, and for the length of a refresh. */
function removePool(context: AwsContext, state: AwsState): AwsPlan {
  const { cloud } = state;
  const { held } = state.status;
  const pool = held?.pool ? poolOf(cloud) : undefined;
  const unhook: AwsCall = async (current) => {
    if (!held?.hooks || cloud.rollout) return {};
    if (pool || isBeingDeleted(cloud)) return { requeueAfterMs: POLL_MS };
    const finish = (awaited?: string): AwsPlan => (awaited ? { requeueAfterMs: POLL_MS } : {});
    return { calls: [runRelease(context, [() => removeHooks(releaseOf(context, current))], finish)] };
  };
  const calls = held?.pool ? [recordHeld(context, { pool: undefined }), unhook] : [unhook];
  if (!pool) return { calls };
  const remove: AwsCall = async () => {
    if (cloud.eks?.status === "UPDATING" || !(await deletePool(context.aws, cloud, pool)))
      return { condition: DELETING, requeueAfterMs: context.dryRun ? undefined : POLL_MS };
    const message = "Deleted the warm pool, which the spec no longer has.";
    return { events: [{ reason: "WarmPoolDeleted", message }], calls };
  };
  return { calls: [remove] };
}

/** Stopped and Hibernated count as one: AWS stops a machine that it cannot hibernate. */
const isInOtherState = ({ cloudState }: Machine, { state }: PoolSettings): boolean =>
  (cloudState === "Warmed:Running") !== (state === "Running");

export class WarmPoolReconciler implements SubReconciler<AwsGroup> {
  readonly condition = CONDITIONS.warmPool;
  readonly #context: AwsContext;
  readonly #hooksCheckedAt = new Map<string, number>();
  /** By group, the members that were stopped before its pool was to hibernate. Others would only be stopped again. */
  readonly #stoppedBefore = new Map<string, string[]>();

  constructor(context: AwsContext) {
    this.#context = context;
  }

  async plan(state: AwsState): Promise<AwsPlan> {
    const { cloud } = state;
    const { spec } = state.group;
    const declared = spec.aws?.warmPool;
    if (cloud.deleting) return {};
    if (!declared) return spec.paused ? {} : removePool(this.#context, state);
    if (cloud.launch?.lifecycle !== "on-demand" || cloud.eks?.capacityType === "SPOT") {
      const message = `AWS allows no warm pool on "${cloud.name}", which launches Spot instances. Remove spec.aws.warmPool, or use an On-Demand group.`;
      return { condition: conditionFalse("SpotNotSupported", message) };
    }
    const wanted = { ...declared, reuseOnScaleIn: declared.reuseOnScaleIn && !isBottlerocket(cloud) };
    const asDeclared = hasPool(cloud, wanted);
    if (spec.paused)
      return { condition: asDeclared ? await poolCondition(this.#context.aws, cloud, declared) : PAUSED };
    const useless = lostImages(cloud, declared);
    if (useless && !poolOf(cloud)) return { condition: useless };
    // The hooks come first, or the first members would be stopped in the middle of their user data.
    const calls = [
      ...this.#ensureHooks(state),
      ...(asDeclared ? this.#renew(state, declared) : this.#putPool(state, wanted)),
    ];
    return { condition: UPDATING, calls };
  }

  #ensureHooks({ cloud: { name }, status, now }: AwsState): AwsCall[] {
    const checked = now - (this.#hooksCheckedAt.get(name) ?? Number.NEGATIVE_INFINITY) < HOOK_CHECK_MS;
    if (checked && status.held?.hooks) return [];
    const put: AwsCall = async () => {
      const written = await putOurHooks(this.#context.aws, name);
      this.#hooksCheckedAt.set(name, this.#context.clock.now());
      const message = `Set the lifecycle hooks ${written.join(" and ")}.`;
      return { events: written.length > 0 ? [{ reason: "HooksSet", message }] : [] };
    };
    return [recordHeld(this.#context, { hooks: true }), put];
  }

  #renew({ cloud, machines }: AwsState, declared: PoolSettings): AwsCall[] {
    const context = this.#context;
    const stopped = this.#stoppedBefore.get(cloud.name) ?? [];
    const isLeftOver = ({ id, shutDown }: Machine): boolean => shutDown === true && stopped.includes(id);
    return [
      recordHeld(context, { pool: true }),
      async (state) => {
        const isDue = (one: Machine): boolean =>
          one.outdated ? !renewsPool(state) : isInOtherState(one, declared) || isLeftOver(one);
        return state.machines.some(isWarming) ? {} : replaceMembers(context, state, isDue);
      },
      async () =>
        machines.some(isLeftOver) ? {} : { condition: await poolCondition(context.aws, cloud, declared) },
    ];
  }

  #putPool({ cloud, machines }: AwsState, wanted: PoolSettings): AwsCall[] {
    const { aws, dryRun } = this.#context;
    if (isBeingDeleted(cloud) || cloud.eks?.status === "UPDATING")
      return [async () => ({ requeueAfterMs: dryRun ? undefined : POLL_MS })];
    const put: AwsCall = async () => {
      if (poolOf(cloud)?.state !== wanted.state) {
        const members = wanted.state === "Hibernated" ? machines.filter(isPooled).map(({ id }) => id) : [];
        this.#stoppedBefore.set(cloud.name, members);
      }
      await putPool(aws, cloud, wanted).catch((error) => {
        if (!REFUSALS.test(awsErrorOf(error)?.code ?? "")) throw error;
        const message = `${messageOf(error)} Change spec.aws.warmPool or the group.`;
        throw new TerminalError("WarmPoolRefused", message, { cause: error });
      });
      const message = `Set the warm pool to hold ${wanted.state.toLowerCase()} machines, with a minimum of ${wanted.minSize}.`;
      return {
        events: [{ reason: "WarmPoolSet", message }],
        requeueAfterMs: dryRun ? undefined : SECOND / 2,
      };
    };
    return [recordHeld(this.#context, { pool: true }), put];
  }
}
