import { expect, test } from "vitest";
import { roomAfter } from "./replacement-room.ts";
import { budget, group, node, pod, pods, snapshot } from "./testing/objects.ts";

const BIG = { cpu: "1200m" };
const LARGE = node("old", { has: { cpu: "4" } });
const one = pods(1, { ...BIG, on: "old" });
const three = pods(3, { ...BIG, on: "old" });
const launching = (count) => ({ group: "g", placement: "a", count });
const member = (name, on) => pod(name, { ...BIG, on, owner: "StatefulSet" });

test.for([
  ["one machine does for a like one", node("old"), one, 1, { machines: 1, homeless: false }],
  ["a larger node needs several", LARGE, three, 5, { machines: 3, homeless: false }],
  ["which the group may not have", LARGE, three, 2, { homeless: true, contested: false }],
  ["no number holds too large a pod", LARGE, pods(1, { cpu: "3", on: "old" }), 5, { homeless: true }],
  [
    "a pending pod takes the replacement",
    node("old"),
    [...one, pod("other", { ...BIG, app: "other" })],
    1,
    { homeless: true, contested: true },
  ],
  ["a pending replica stands in", node("old"), [...one, pod("twin", BIG)], 1, { homeless: false }],
  ["a StatefulSet's does not", node("old"), [member("db-0", "old"), member("db-1")], 1, { homeless: true }],
])("%s", ([, old, all, count, expected]) => {
  const roomFor = roomAfter(snapshot({ nodes: [old], pods: all }), launching(count));
  const room = roomFor("old");
  expect({ ...room, homeless: room.homeless !== undefined }).toMatchObject(expected);
  expect(roomFor("old")).toEqual(room);
});

test.for([
  ["lets one pod go for its stand-in", 1, 1, 1, undefined],
  ["is left short by another pending pod", 1, 2, 1, { unfit: false }],
  ["unless it is loose enough", 1, 2, 2, undefined],
  ["or there are more machines", 3, 2, 1, undefined],
  ["which do not help a pod that is too large", 3, 1, 1, { unfit: true }, "3"],
])("a budget %s", ([, count, pending, slack, expected, cpu = BIG.cpu]) => {
  const all = [pod("web", { ...BIG, app: "web", on: "old" }), ...pods(pending, { cpu, app: "web" })];
  all[0].status = { phase: "Running" };
  const status = { expectedPods: all.length, desiredHealthy: all.length - slack };
  const budgets = [{ ...budget("web", 0), status }];
  const room = roomAfter(snapshot({ nodes: [node("old")], pods: all, budgets }), launching(count))("old");
  expect(room.homeless && { unfit: room.unfit }).toEqual(expected);
  expect(room.budget).toBe(expected && budgets[0]);
});

test("nothing is foreseen of a group with no template", () => {
  const groups = [group("g", { nodes: ["old"], templates: [] })];
  expect(roomAfter(snapshot({ nodes: [node("old")], pods: one, groups }), launching(1))).toBeUndefined();
});
