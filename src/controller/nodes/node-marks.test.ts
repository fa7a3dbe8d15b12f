import { expect, test } from "vitest";
import { ANNOTATIONS, LABELS, MACHINE_OFF_TAINT, TAINTS } from "../../api/marks.ts";
import { takeInventory } from "../../inventory/inventory.ts";
import { lookup, machine, NOW, node } from "../../inventory/testing/machines.ts";
import { OUT_OF_SERVICE } from "../../termination/handler-names.ts";
import { needsParkedTaint, patchGroupMarks } from "./node-marks.ts";

const resumed = { joinBy: NOW + 1, fromPool: true };
const parked = { taint: TAINTS.parked };
const withPoolNotice = { ...parked, notice: "Lifecycle", drained: true };

test.each([
  ["is in the pool", { state: "warm" as const }, {}, true],
  ["is on its way into service", { ...resumed, state: "starting" as const }, parked, true],
  ["is in service before its agent has woken", resumed, withPoolNotice, true],
  ["is in service and its agent has lifted the notice", resumed, parked, false],
  ["is in service and its agent never woke", { ...resumed, joinBy: NOW }, withPoolNotice, false],
  ["was never in the pool", { state: "starting" as const }, {}, false],
])("the parked taint of a machine that %s", (_name, fields, marks, expected) => {
  const machines = takeInventory([], [machine(1, fields)], lookup([node(1, marks)]), NOW);
  expect(machines.map((one) => needsParkedTaint(one, NOW))).toEqual([expected]);
});

const PARKED = { key: TAINTS.parked, effect: "NoSchedule" };
const THEIRS = { key: "dedicated", effect: "NoSchedule" };
const offered = { v: 1, state: "offered" };
const inGroup = { labels: { [LABELS.nodeGroup]: "workers" } };
const offering = { annotations: { [ANNOTATIONS.replacement]: JSON.stringify(offered) } };
const tainted = (...taints) => ({ metadata: {}, spec: { taints } });

test.each([
  [
    "label and annotate a new Node",
    tainted(),
    { group: "workers", replacement: offered },
    { metadata: { ...inGroup, ...offering } },
  ],
  [
    "leave a Node that has them alone",
    { metadata: { ...inGroup, ...offering } },
    { group: "workers", replacement: offered },
    undefined,
  ],
  [
    "come off a Node that is let go",
    { metadata: { ...inGroup, ...offering } },
    {},
    { metadata: { labels: { [LABELS.nodeGroup]: null }, annotations: { [ANNOTATIONS.replacement]: null } } },
  ],
  ["park a Node beside another's taint", tainted(THEIRS), { parked: true }, tainted(THEIRS, PARKED)],
  ["park a Node once", tainted(PARKED), { parked: true }, undefined],
  ["lift our taints and no other", tainted(PARKED, THEIRS, MACHINE_OFF_TAINT), {}, tainted(THEIRS)],
  ["keep a leaving Node out of service", tainted(MACHINE_OFF_TAINT), { leaving: true }, undefined],
  ["leave the out-of-service taint of a drain", tainted(OUT_OF_SERVICE), {}, undefined],
])("a group's marks %s", (_name, found, marks, patch) => {
  expect(patchGroupMarks(found, marks)).toEqual(patch);
});
