// Invariant 5 of docs/explanation/safety.md. Each check looks at one moment, and throws until it holds.

import assert from "node:assert/strict";
import { TAINTS } from "../../src/api/marks.ts";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import type { Checker } from "./checker.ts";
import { TO_BE_DELETED } from "./cluster-autoscaler.ts";
import type { Member } from "./fleets.ts";
import { type Group, GUARDED } from "./group.ts";
import { wouldRebalance } from "./zones.ts";

const isMark = (key: string) => key.startsWith("nodetide.io/") || key === TO_BE_DELETED;
const isParked = ({ spec }) => spec.taints?.some(({ key }) => key === TAINTS.parked);
const namesOf = (members: Member[]) => members.map(({ nodeName }) => nodeName).sort();

/** The one reason for which the planner may keep machines that the load does not need. */
function isKeptForZones(group: Group, inService: Member[]): boolean {
  const { autoscaled, externalgrpc, kind } = group.script;
  if (!autoscaled || externalgrpc || kind === "gcp") return false;
  const busy = group.serving("load").map(({ spec }) => spec.nodeName);
  const idle = inService.filter(({ nodeName }) => !busy.includes(nodeName));
  const zones = inService.map(({ zone }) => zone);
  return idle.length > 0 && idle.every(({ zone }) => wouldRebalance(zones, zone));
}

async function assertSizes(group: Group, inService: Member[]): Promise<void> {
  const { world, script, fleet, load, needed } = group;
  const { ledger, ready } = world.groups.get(script.name).status;
  const sizes = { desired: await fleet.size(), target: ledger.target, ready };
  const { length } = inService;
  assert.deepEqual(
    sizes,
    { desired: length, target: length, ready: length },
    `${JSON.stringify(sizes)} with ${length} machines`,
  );
  assert.ok(
    length === needed || (length > needed && isKeptForZones(group, inService)),
    `${length} machines for a load of ${load}`,
  );
  assert.deepEqual([ledger.removals, ledger.aws?.call], [[], undefined], "the ledger is open");
}

function assertNodes(group: Group, members: Member[]): void {
  const pooled = namesOf(members.filter((one) => one.pooled));
  const nodes = group.nodes().filter((node) => !(isParked(node) && pooled.includes(node.metadata.name)));
  assert.deepEqual(
    nodes.map(({ metadata }) => metadata.name).sort(),
    namesOf(members.filter((one) => one.inService)),
    "Nodes and machines differ",
  );
  for (const { metadata, spec } of nodes) {
    const marks = [
      ...(spec.taints ?? []).map(({ key }) => key).filter(isMark),
      ...(spec.unschedulable ? ["cordon"] : []),
    ];
    assert.deepEqual(marks, [], `${metadata.name} still has ${marks}`);
  }
}

/** Machines, Nodes, pods and sizes agree, and no mark is left. */
export async function assertAgreement(group: Group, { doomed, advised }: Checker): Promise<void> {
  const { script, fleet, load } = group;
  const members = fleet.members();
  const inService = members.filter((one) => one.inService);
  assert.ok(
    members.every((one) => one.inService || one.pooled),
    "machines are in flux",
  );
  assert.ok(!inService.some(({ nodeName }) => doomed.has(nodeName)), "a doomed machine is still there");
  // A stay in a pool would make the advice void.
  if (script.queue && script.kind === "spot")
    assert.ok(!inService.some(({ nodeName }) => advised.has(nodeName)), "a rebalance was not acted on");
  await assertSizes(group, inService);
  assert.deepEqual(
    [group.serving("load").length, group.serving("guarded").length],
    [load, GUARDED],
    "pods are not running",
  );
  if (script.kind === "spot") await fleet.assertReleased();
  assertNodes(group, members);
}

/** A deleted NodeGroup has left nothing of ours. */
export async function assertNothingLeft(group: Group): Promise<void> {
  const { world, script, fleet } = group;
  const object = await world.sandbox.kube.get(NODE_GROUPS, script.name);
  assert.equal(object, undefined, "the NodeGroup is still there");
  assert.deepEqual(group.nodes(), [], "Nodes are still labelled");
  await fleet.assertReleased();
}
