// One reconcile of one NodeGroup: read, decide, save, send.

import {
  CONDITIONS,
  type Condition,
  conditionFalse,
  conditionOf,
  conditionTrue,
} from "../../api/conditions.ts";
import {
  isManaged,
  isSized,
  isWindingDown,
  type Join,
  type NodeGroup,
  type NodeGroupStatus,
} from "../../api/node-group.ts";
import { massFailureOf } from "../../disruption/group-health.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Plan, Provider, ReconcileState, SubReconciler, Timings } from "../../providers/provider.ts";
import { SECOND } from "../../runtime/time.ts";
import type { Drains } from "../nodes/drains.ts";
import { keepNodes, releaseNodes } from "../nodes/node-upkeep.ts";
import { healthOf, usability } from "./health.ts";
import { type Reading, read, stateOf } from "./read.ts";
import { dueToStore } from "./renewal.ts";
import { decideSize, sizeReconcilers } from "./sizing.ts";
import { StatusWriter } from "./status-writer.ts";
import { NOT_SIZED, statusWithout, summarise } from "./summary.ts";
import { templatesFor } from "./templates.ts";

export interface ReconcileOptions {
  context: LeaderContext;
  provider: Provider;
  drains: Drains;
  crd: SubReconciler;
  timings: Timings;
  onJoin(join: Join): void;
}

export interface ReconcileResult {
  state?: ReconcileState;
  requeueAfterMs: number;
  /** The first failure. The other parts have gone ahead. */
  error?: unknown;
}

const NOT_OURS_TO_CHANGE = ["NotFound", "Conflict", "NoLease"];

/** Saves a plan, and only then sends its calls. Gives the condition that it ends with. */
async function apply(
  plan: Plan,
  writer: StatusWriter,
  current: () => ReconcileState,
  drains: Drains,
): Promise<Condition | undefined> {
  await writer.save(plan);
  for (const { machine, deadline } of plan.drains ?? []) drains.outOfService(machine, deadline);
  if (plan.error) throw plan.error;
  let { condition } = plan;
  for (const call of plan.calls ?? []) {
    condition = (await apply((await call(current())) ?? {}, writer, current, drains)) ?? condition;
  }
  return condition;
}

export async function reconcile(known: NodeGroup, options: ReconcileOptions): Promise<ReconcileResult> {
  const { context, provider, drains, timings } = options;

  // Read: the cloud group, joined with its Nodes and with what the status remembers.
  const reading = await read(known, context, provider, timings);
  if (!reading) return { requeueAfterMs: 0 };
  const writer = new StatusWriter(context, reading.group);
  const keepWaiting = (): Promise<unknown> =>
    writer.attempt(CONDITIONS.hooks, async () => provider.keepWaiting?.(writer.group, timings));
  if ("error" in reading) {
    const found = conditionOf(reading.error);
    writer.conditions.set(CONDITIONS.found, found);
    if (!NOT_OURS_TO_CHANGE.includes(found.reason)) await keepWaiting();
    await writer.saveConditions(statusWithout(found.reason));
    throw reading.error;
  }
  const current = (): ReconcileState => stateOf(reading, writer.group, context);
  const run = async (subReconciler: SubReconciler): Promise<void> => {
    const type = subReconciler.condition;
    const condition = await writer.attempt(type, async () =>
      apply(await subReconciler.plan(current()), writer, current, drains),
    );
    if (condition && !writer.conditions.has(type)) writer.conditions.set(type, condition);
  };

  if (isDeleted(reading)) await finalize(reading, writer, run, options);
  else {
    // Decide: the next ledger, and what the status should say.
    const { plan, subReconcilers } = await decideGroup(reading, writer, current(), options);

    // Save: intent is on record before anything is sent.
    await writer.save(plan);
    if (!plan.status) {
      await keepWaiting();
      return { state: current(), requeueAfterMs: writer.requeueAfterMs, error: writer.error };
    }
    reading.joins.forEach(options.onJoin);

    // Send: drains, changes of size, Nodes, and then the cloud's own concerns.
    for (const subReconciler of subReconcilers) await run(subReconciler);
    await writer.saveConditions();
    if (!isManaged(writer.group) && !writer.group.status?.held)
      await context.records.setFinalizer(writer.group, false);
  }
  return { state: current(), requeueAfterMs: writer.requeueAfterMs, error: writer.error };
}

const windingDown: SubReconciler = {
  condition: CONDITIONS.released,
  plan: ({ group }) => ({
    condition: isWindingDown(group)
      ? conditionFalse("Deleting", "The deletion waits for the group's machines to be drained and deleted.")
      : undefined,
  }),
};

/** A group whose machines are to go with it is first sized to nothing. */
const isDeleted = ({ group, cloud, machines }: Reading): boolean =>
  group.metadata.deletionTimestamp !== undefined &&
  !(isWindingDown(group) && (machines.length > 0 || cloud.incomplete));

/** A plan with no status says that the reading is older than our last call. */
async function decideGroup(
  reading: Reading,
  writer: StatusWriter,
  state: ReconcileState,
  { context, provider, drains, crd }: ReconcileOptions,
): Promise<{ plan: Plan; subReconcilers: SubReconciler[] }> {
  const { group, cloud, notInCluster, joins } = reading;
  const found = notInCluster
    ? conditionFalse("NotInCluster", notInCluster)
    : conditionTrue("Found", `The cloud group is "${cloud.name}".`);
  writer.conditions.set(CONDITIONS.found, found);
  const unsized = (prices?: NodeGroupStatus): Plan => ({
    status: { ...summarise(reading, undefined, context), ...NOT_SIZED, ...prices },
  });
  if (notInCluster) return { plan: unsized(), subReconcilers: [] };

  const massFailure = isManaged(group) ? massFailureOf(state.machines) : undefined;
  const upkeep = [
    ...healthOf(group, massFailure),
    keepNodes(context, provider, massFailure),
    ...provider.subReconcilers,
    drains.released.condition,
    crd,
    usability,
  ];
  if (!isSized(group))
    return { plan: unsized(context.prices.statusOf(provider.prices, state)), subReconcilers: upkeep };

  const facts = {
    joined: joins.length > 0,
    newcomers: reading.newcomers,
    massFailure,
    drains: drains.results(group),
  };
  const decision = await writer.attempt(CONDITIONS.sized, () => decideSize(state, context, provider, facts));
  if (decision === "stale") return { plan: { requeueAfterMs: SECOND / 2 }, subReconcilers: [] };
  const templates = await writer.attempt(CONDITIONS.sized, () => templatesFor(state, context, provider));
  const ledger = decision?.ledger ?? state.status.ledger;
  const { events, requeueAfterMs } = decision ?? {};
  const sizing = decision ? sizeReconcilers(decision, facts, { context, provider, drains }) : [];
  return {
    plan: {
      status: {
        ...summarise(reading, ledger, context),
        ...templates,
        ...context.prices.statusOf(provider.prices, { ...state, status: { ...state.status, ...templates } }),
        ledger,
        releasedRenewal: ledger ? undefined : state.status.releasedRenewal,
        due: dueToStore(decision?.due ?? []),
      },
      events,
      requeueAfterMs,
    },
    subReconcilers: [...sizing, ...upkeep, windingDown],
  };
}

/** Undoes what we hold in the cloud and on the Nodes, and then lets the NodeGroup go. */
async function finalize(
  { group, exists, notInCluster }: Reading,
  writer: StatusWriter,
  run: (subReconciler: SubReconciler) => Promise<void>,
  { context, provider }: ReconcileOptions,
): Promise<void> {
  const isDone = (): boolean => [...writer.conditions.values()].every(({ ok }) => ok);
  // What is set on another cluster's group may be the work of that cluster's nodetide.
  if (exists && (!notInCluster || group.status?.held))
    await run({ condition: CONDITIONS.released, plan: (state) => provider.release(state) });
  if (!isDone()) {
    // An instance refresh that is under way still needs its Nodes from the pool opened.
    await run(keepNodes(context, provider, undefined));
    await writer.save({ requeueAfterMs: SECOND });
  } else await run(releaseNodes(context));
  if (!isDone()) await writer.saveConditions();
  else if (writer.requeueAfterMs > 0) await context.records.setFinalizer(writer.group, false);
}
