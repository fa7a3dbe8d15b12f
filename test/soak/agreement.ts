// Invariant 5 of docs/explanation/safety.md, and the orphans of 7. Each check looks at one moment, and throws until it holds.

import assert from "node:assert/strict";
import { TAINTS } from "../../src/api/marks.ts";
import { controllerOf, isFinished } from "../../src/api/pods.ts";
import { TO_BE_DELETED } from "./cluster-autoscaler.ts";
import type { Member } from "./fleets.ts";
import type { Group } from "./group.ts";
import type { History } from "./history.ts";
import { wouldRebalance } from "./zones.ts";

const isMark = (key: string) => key.startsWith("nodetide.io/") || key === TO_BE_DELETED;
const isParked = ({ spec }) => spec.taints?.some(({ key }) => key === TAINTS.parked);
const namesOf = (members: Member[]) => members.map(({ nodeName }) => nodeName).sort();
const sumOf = (numbers: number[]) => numbers.reduce((sum, one) => sum + one, 0);

/** The reasons for which the planner may keep a machine that has no pod. */
function isKept({ script }: Group, { zone, spot }: Member, inService: Member[]): boolean {
  if (script.kind === "mixed" && !spot) return true;
  const zones = inService.flatMap((one) =>
    Array(script.kind === "weighted" ? one.weight / 2 : 1).fill(one.zone),
  );
  return (
    script.kind !== "gcp" &&
    (wouldRebalance(zones, zone) || (script.variant && script.kind === "weighted" && script.zones > 1))
  );
}

/** A large machine may stay, and say so, if its group may not have a small one for each pod of the load. */
export function isRenewed({ workloads }: History, group: Group): boolean {
  const inService = group.fleet.members().filter((one) => one.inService);
  const isTooLarge = ({ nodeName }: Member) => {
    const { length } = workloads.pods("load").filter(({ spec }) => spec.nodeName === nodeName);
    const isReported = /would fit neither/.test(group.condition("UpToDate")?.message);
    return isReported && inService.length + length - 1 > group.maxSize;
  };
  return (
    !group.renews || inService.every((one) => group.imageOf(one) === group.images.at(-1) || isTooLarge(one))
  );
}

async function assertSizes({ workloads }: History, group: Group, inService: Member[]): Promise<void> {
  const { script, fleet, replicas } = group;
  const { ledger, ready } = group.object().status;
  const { length } = inService;
  assert.ok(
    ledger?.target === length && ready === length,
    `target ${ledger?.target} and ${ready} ready, with ${length} machines`,
  );
  assert.ok(ledger.removals.length === 0 && !ledger.aws?.call, "the ledger is open");
  const least = script.autoscaled ? script.minSize : replicas;
  assert.ok(length >= least && length <= group.maxSize, `${length} machines are out of bounds`);
  const busy = workloads.pods("load", "guarded").map(({ spec }) => spec.nodeName);
  const idle = inService.find((one) => !busy.includes(one.nodeName) && !isKept(group, one, inService));
  assert.ok(length === least || !idle, `${idle?.nodeName} is not needed`);
  // AWS may launch a heavier machine than was asked for.
  const [desired, weights] = [await fleet.size(), inService.map(({ weight }) => weight)];
  const spare = sumOf(weights) - desired;
  assert.ok(
    spare >= 0 && spare < Math.max(1, ...weights),
    `the desired size is ${desired}, with machines of [${weights}]`,
  );
}

function assertNodes(group: Group, members: Member[]): void {
  const pooled = namesOf(members.filter((one) => one.pooled));
  const nodes = group.nodes().filter((node) => !(isParked(node) && pooled.includes(node.metadata.name)));
  const names = nodes.map(({ metadata }) => metadata.name).sort();
  assert.ok(`${names}` === `${namesOf(members.filter((one) => one.inService))}`, "Nodes and machines differ");
  for (const { metadata, spec } of nodes) {
    const marks = [
      ...(spec.taints ?? []).map(({ key }) => key).filter(isMark),
      ...(spec.unschedulable ? ["cordon"] : []),
    ];
    assert.ok(marks.length === 0, `${metadata.name} still has ${marks}`);
  }
}

async function assertGroup(history: History, group: Group): Promise<void> {
  const { script, fleet, world, schedule } = group;
  const { doomed, advised } = history.checker;
  const members = fleet.members();
  const inService = members.filter((one) => one.inService);
  assert.ok(
    members.every((one) => one.inService || one.pooled),
    "machines are in flux",
  );
  assert.ok(!inService.some(({ nodeName }) => doomed.has(nodeName)), "a doomed machine is still there");
  if (script.kind === "foreign")
    return assert.ok(members.length === script.size, "it has lost or gained machines");
  if (script.kind === "unnamed") return assert.ok(inService.length >= group.replicas, "it lacks machines");
  assert.ok(!schedule || world.now() > schedule.endsAt, "its schedule is active");
  // A stay in a pool would make the advice void.
  if (history.script.queue && script.kind === "spot")
    assert.ok(!inService.some(({ nodeName }) => advised.has(nodeName)), "a rebalance was not acted on");
  assert.ok(isRenewed(history, group), "a machine is outdated");
  assertNodes(group, members);
  await assertSizes(history, group, inService);
  // Protection stays while AWS would otherwise even the zones out by terminating a busy machine.
  const sizes = [..."abc"]
    .slice(0, script.zones)
    .map((end) => inService.filter(({ zone }) => zone.endsWith(end)).length);
  if (script.kind === "spot" && Math.max(...sizes) - Math.min(...sizes) < 2) await fleet.assertReleased();
}

function assertNoOrphan({ workloads }: History): void {
  const orphan = workloads.pods("load", "guarded").find((pod) => !controllerOf(pod) && !isFinished(pod));
  assert.ok(!orphan, `invariant 7: ${orphan?.metadata.name} belongs to no ReplicaSet`);
}

const named = (group: Group) => (error: Error) => assert.fail(`${group.script.name}: ${error.message}`);

/** Machines, Nodes, pods and sizes agree, and no mark is left. */
export async function assertAgreement(history: History): Promise<void> {
  const { groups, workloads, script } = history;
  assertNoOrphan(history);
  await Promise.all(groups.map((group) => assertGroup(history, group).catch(named(group))));
  const [load, guarded] = [workloads.serving("load").length, workloads.serving("guarded").length];
  assert.ok(
    load === workloads.load && guarded === script.budget.replicas,
    `${load} of ${workloads.load} pods of the load and ${guarded} guarded pods are Ready`,
  );
}

/** Deleted NodeGroups have left nothing of ours. */
export async function assertNothingLeft(history: History): Promise<void> {
  assertNoOrphan(history);
  async function assertGone(group: Group) {
    assert.ok(!group.object(), "the NodeGroup is still there");
    assert.ok(group.nodes().length === 0, "Nodes are still labelled");
    await group.fleet.assertReleased();
  }
  await Promise.all(history.groups.map((group) => assertGone(group).catch(named(group))));
}
