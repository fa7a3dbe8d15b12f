// Keeps the record of what we have set on an Auto Scaling group, in `status.held` and in the group's tags.

import { CONDITIONS } from "../../../api/conditions.ts";
import { type Held, holdsAnything } from "../../../api/held.ts";
import type { Event } from "../../../api/node-group.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { MINUTE } from "../../../runtime/time.ts";
import type { SubReconciler } from "../../provider.ts";
import { awsErrorOf, isDenied } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { HELD_TAG, heldOn, heldTagsFor, protectionOf, writeHeldTags } from "../client/held-tags.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { recoverHeld } from "./recover-held.ts";

const RETRY_MS = 10 * MINUTE;

const essenceOf = ({ protection, hooks, pool }: Held = {}): string =>
  JSON.stringify([protection?.newInstances, protection?.others, hooks, pool]);

/** Gives a warning where AWS refuses: the role lacks the right, or the group has no room for another tag. */
async function tag(
  { aws, clusterName }: AwsContext,
  { cloud, group, status }: AwsState,
  held: Held | undefined,
): Promise<Event | undefined> {
  const by = { cluster: clusterName, group: group.metadata.name };
  const former = status.held?.taggedBy ? heldTagsFor(status.held, by).keys() : [];
  try {
    await writeHeldTags(aws, cloud.asg, heldTagsFor(held, by), former);
    return undefined;
  } catch (error) {
    if (!isDenied(error) && !/^(LimitExceeded|ValidationError)$/.test(awsErrorOf(error)?.code ?? ""))
      throw error;
    const outcome = held
      ? `Without the tag ${HELD_TAG}, only this NodeGroup's status says what nodetide has set on "${cloud.name}".`
      : `The tag ${HELD_TAG} stays on "${cloud.name}".`;
    return { reason: "NotRecorded", message: `${outcome} ${messageOf(error)}`, warning: true };
  }
}

async function store(context: AwsContext, state: AwsState, next: Held): Promise<AwsPlan> {
  const at = Math.max(context.clock.now(), (next.at ?? 0) + 1);
  const held = holdsAnything(next) ? { ...next, at } : undefined;
  const refusal = await tag(context, state, held);
  const taggedBy = refusal ? undefined : state.group.metadata.uid;
  return { record: () => ({ held: held && { ...held, taggedBy } }), events: refusal && [refusal] };
}

/** Goes before a call that sets something on the group, and after one that removes it. */
export const recordHeld =
  (context: AwsContext, change: Held): AwsCall =>
  async (state) => {
    const { cloud, group } = state;
    const { held } = state.status;
    const next = { ...held, protection: protectionOf(cloud.asg, group), ...change };
    return essenceOf(next) === essenceOf(held) ? {} : store(context, state, next);
  };

/** Whether the status and the group's tags agree, as far as this reading can tell. */
function isInSync(
  { dryRun }: AwsContext,
  { cloud, status: { held }, group, readAt, timings }: AwsState,
): boolean {
  const at = heldOn(cloud.asg)?.held.at;
  if (!held) return at === undefined;
  const lagging = (at ?? 0) < (held.at ?? 0) && (dryRun || readAt < (held.at ?? 0) + timings.settleMs);
  return held.taggedBy === group.metadata.uid && (at === held.at || lagging);
}

/** Corrects the status and the group's tags to what is really set. */
export const syncHeld =
  (context: AwsContext): AwsCall =>
  async (state) => {
    const { cloud, group, machines, status } = state;
    const withNodes = new Set(machines.flatMap(({ id, node }) => (node ? id : [])));
    const { held, foreign } = await recoverHeld(
      { aws: context.aws, cluster: context.clusterName, hasNode: ({ id }) => withNodes.has(id) },
      cloud,
      group,
    );
    if (foreign) return { record: () => ({ held: undefined }) };
    if (!isInSync(context, state)) return store(context, state, held);
    return held.hooks && !status.held?.hooks ? { calls: [recordHeld(context, { hooks: true })] } : {};
  };

const keyOf = ({ group, cloud, status: { held }, machines }: AwsState): string =>
  [
    group.metadata.uid,
    heldOn(cloud.asg)?.held.at,
    held?.at,
    held?.taggedBy,
    machines.some(({ node }) => node),
  ].join();

/** Runs before every sub-reconciler that reads `status.held`. */
export function heldReconciler(context: AwsContext): SubReconciler<AwsGroup> {
  const retryAt = new Map<string, number>();
  const backOffIfUntagged: AwsCall = async (state) => {
    if (!state.status.held?.taggedBy) retryAt.set(keyOf(state), state.now + RETRY_MS);
  };
  return {
    condition: CONDITIONS.protection,
    plan(state) {
      if (isInSync(context, state)) return {};
      for (const [key, at] of retryAt) if (at < state.now) retryAt.delete(key);
      return retryAt.has(keyOf(state)) ? {} : { calls: [syncHeld(context), backOffIfUntagged] };
    },
  };
}
