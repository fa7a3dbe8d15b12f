// Keeps a group's Nodes in step with its machines: labels, taints and cordons.

import { CONDITIONS, conditionTrue } from "../../api/conditions.ts";
import { isManaged } from "../../api/node-group.ts";
import { isHandedOver, patchHandBack, patchHandOver } from "../../cluster/hand-over.ts";
import { closureOf } from "../../disruption/budget.ts";
import { isConsolidating } from "../../disruption/consolidation.ts";
import type { MassFailure } from "../../disruption/group-health.ts";
import { handedOver } from "../../disruption/methods/handed-over.ts";
import { REPLACEMENT_METHODS } from "../../disruption/methods.ts";
import { isMember, isNodeReady, isPooled, type Machine, nameOf } from "../../inventory/inventory.ts";
import { NODES } from "../../kube/resources.ts";
import { isUnsent } from "../../ledger/ledger.ts";
import { goesNext } from "../../planner/next-to-go.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Call, Plan, Provider, ReconcileState, SubReconciler } from "../../providers/provider.ts";
import { eachOf } from "../../runtime/collections.ts";
import { parseDuration } from "../../runtime/time.ts";
import { staleDrains } from "./drains.ts";
import { describeOpenPool, type GroupMarks, needsParkedTaint, patchGroupMarks } from "./node-marks.ts";
import { sweepNodes } from "./node-sweep.ts";
import { replacementsFor } from "./replacements.ts";

type Context = Pick<
  LeaderContext,
  "kube" | "cache" | "records" | "terminator" | "clock" | "signal" | "dryRun" | "labelNodes"
>;

/** So that a large group's first labelling does not hold up its sizing. */
const PER_RECONCILE = 200;

/** Brings each Node's marks to what `marksOf` gives, the nodes in flux first. */
async function markNodes(
  { kube, cache, signal, dryRun }: Context,
  machines: Machine[],
  marksOf: (machine: Machine) => GroupMarks,
): Promise<Plan> {
  if (dryRun) return {};
  const due = machines
    // A Node that only a notice ties to its machine would keep its marks if that were withdrawn.
    .filter(
      (machine) => machine.node && !machine.possibleNode && patchGroupMarks(machine.node, marksOf(machine)),
    )
    .sort((a, b) => Number(a.phase === "Ready") - Number(b.phase === "Ready"));
  await eachOf(due.slice(0, PER_RECONCILE), 16, async (machine) => {
    const { node: known } = machine;
    const marks = marksOf(machine);
    const node = await kube.update(
      NODES,
      nameOf(machine),
      (latest) =>
        latest.spec?.providerID === known?.spec?.providerID ? patchGroupMarks(latest, marks) : undefined,
      { known, signal },
    );
    cache.nodes.observe(node);
  });
  return { requeueAfterMs: due.length > PER_RECONCILE ? 0 : undefined };
}

/** For longer than a listing can lag. */
const isUnlisted = ({ timings, now }: ReconcileState, { state, since }: Machine): boolean =>
  state === "gone" && now - (since ?? now) > timings.settleMs;

function unneededNext({ group, status, now }: ReconcileState): Set<string> {
  const { engine, consolidation, scaleDownAfter = "" } = group.spec.autoscaling ?? {};
  const removes = engine === "Builtin" && consolidation !== "Replace";
  if (!status.unneeded || !removes || closureOf(group, now)) return new Set();
  const wait = parseDuration(scaleDownAfter) ?? Number.NaN;
  return new Set(
    Object.entries(status.unneeded).flatMap(([node, since]) => (goesNext(since + wait, now) ? node : [])),
  );
}

async function keepMarked(context: Context, state: ReconcileState): Promise<Plan> {
  const { group, machines, now } = state;
  const managed = isManaged(group);
  if (!managed && !context.labelNodes) return {};
  const { replacementOf, requeueAfterMs } = replacementsFor(state, context);
  const rolling =
    machines.some(({ removal }) => removal?.launchFirst) && !state.status.ledger?.renewal?.halted;
  const steering = isConsolidating(context.records.list());
  // A consolidation may have planned pods for an unneeded node.
  const next = steering ? new Set() : unneededNext(state);
  const marked = await markNodes(context, machines, (machine) => {
    // In a managed group, the label is what leads the sweep to a dead machine's Node.
    if (!managed && isUnlisted(state, machine)) return {};
    return {
      group: group.metadata.name,
      replacement: replacementOf(machine),
      parked: managed && needsParkedTaint(machine, now),
      outdated:
        machine.removal?.consolidation !== undefined ||
        next.has(nameOf(machine)) ||
        (rolling && REPLACEMENT_METHODS.some(({ whyDue }) => whyDue(machine, group, now))),
      steering,
      leaving: !isMember(machine) || machine.removal !== undefined,
    };
  });
  return { requeueAfterMs: marked.requeueAfterMs ?? requeueAfterMs };
}

/** A parked Node keeps cluster-autoscaler's taint, which stops it from counting as an unready node. */
function handOverPatch({ state, removal }: Machine, releasing: boolean): typeof patchHandOver | undefined {
  if (releasing) return removal && !isUnsent(removal) ? undefined : patchHandBack;
  if (removal) return removal.reason === handedOver.reason ? patchHandOver : undefined;
  return state === "running" ? patchHandBack : undefined;
}

/** Opens each Node that is back in service, and keeps closed each that cluster-autoscaler has handed over. */
async function keepCordons(
  context: Context,
  { group, machines }: ReconcileState,
  releasing: boolean,
): Promise<Plan> {
  const { kube, cache, records, terminator, signal, dryRun } = context;
  const stale = machines.flatMap((machine) =>
    staleDrains(machine, releasing).map((id) => [nameOf(machine), id] as const),
  );
  const handOvers = machines.flatMap((machine) => {
    const { node } = machine;
    const patch = handOverPatch(machine, releasing);
    // A release has no next reconcile, and the cache may still show the drain that it has just withdrawn.
    return !dryRun && node && patch && (releasing ? isHandedOver(node) : patch(node))
      ? { name: node.metadata.name, patch }
      : [];
  });
  if (stale.length + handOvers.length === 0) return {};
  // A removal that the cache has yet to show may be about to stop the machine.
  const latest = await records.refresh(group.metadata.name);
  if (latest?.metadata.resourceVersion !== group.metadata.resourceVersion) return { requeueAfterMs: 0 };
  await eachOf(stale, 10, ([node, eventId]) => terminator.withdraw(node, eventId));
  await eachOf(handOvers, 10, async ({ name, patch }) =>
    cache.nodes.observe(await kube.update(NODES, name, patch, { signal })),
  );
  return {};
}

/** A machine that the group no longer lists, and that a fresh reading shows to be on, has been detached. */
async function sweep(context: Context, provider: Provider, state: ReconcileState): Promise<Plan> {
  const { power, ...swept } = await sweepNodes(context, provider, state.machines);
  const detached = state.machines.filter((one) => isUnlisted(state, one) && power.get(one.id) === "on");
  return { ...swept, calls: [() => markNodes(context, detached, () => ({}))] };
}

export function keepNodes(
  context: Context,
  provider: Provider,
  massFailure: MassFailure | undefined,
): SubReconciler {
  const calls: Call[] = [
    (state) => keepMarked(context, state),
    (state) => keepCordons(context, state, false),
  ];
  return {
    condition: CONDITIONS.nodes,
    plan: ({ group }) => ({
      calls:
        isManaged(group) && massFailure?.kind !== "vanished"
          ? [...calls, (state) => sweep(context, provider, state)]
          : calls,
      condition: conditionTrue("InStep", "The Nodes match the machines."),
    }),
  };
}

/** The pool's taint cannot stay: nobody would lift it when the machine returns to service. */
async function warnOfOpenPool({ machines }: ReconcileState): Promise<Plan> {
  const open = machines.flatMap((one) => (isPooled(one) && isNodeReady(one.node) && one.node) || []);
  return {
    events:
      open.length > 0 ? [{ reason: "PoolNodesOpen", message: describeOpenPool(open), warning: true }] : [],
  };
}

/** For a NodeGroup that is being deleted. */
export const releaseNodes = (context: Context): SubReconciler => ({
  condition: CONDITIONS.nodes,
  plan: () => ({
    calls: [
      (state) => keepCordons(context, state, true),
      ({ machines }) => markNodes(context, machines, () => ({})),
      warnOfOpenPool,
    ],
  }),
});
