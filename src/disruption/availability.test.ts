import { expect, test } from "vitest";
import { LABELS } from "../api/marks.ts";
import { pod } from "../planner/testing/objects.ts";
import { inCanaryOrder, stepFor } from "./availability.ts";

const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const ready = pod("ready", { on: "old", status });
const released = pod("released", {
  on: "old",
  status,
  metadata: { labels: { [LABELS.releasedHash]: "abc" } },
});
const allowed = () => ({});
const recreate = () => ({ why: "Recreate" });
const denied = () => ({ why: "no rights", denied: true });

test.for([
  ["a pod with a Ready sibling", "evict", ready, { ready: 1, coming: true, secondCopy: allowed }],
  ["a single replica", "evict", ready, {}],
  ["the last Ready pod of several", "wait", ready, { coming: true }],
  ["a pod that is not Ready", "evict", pod("unready"), { coming: true, busy: "busy" }],
  ["a single replica that allows two", "release", ready, { secondCopy: allowed }],
  ["one that does not", "evict", ready, { secondCopy: recreate }],
  ["one that the controller may not relabel", "giveUp", ready, { secondCopy: denied }],
  [
    "a pod whose budget needs one more",
    "release",
    ready,
    { ready: 1, budget: "oneMore", secondCopy: allowed },
  ],
  ["the same with no second copy", "giveUp", ready, { budget: "oneMore", secondCopy: recreate }],
  ["a pod whose sibling is released", "wait", ready, { ready: 1, busy: "busy", secondCopy: allowed }],
  ["a released pod, early", "wait", released, { coming: true, secondCopy: allowed }],
  ["a released pod, once replaced", "evict", released, { ready: 1, secondCopy: allowed }],
  ["a released pod, once the setting is off", "giveUp", released, { ready: 1 }],
])("%s: %s", ([, expected, own, replicas]) => {
  expect(stepFor(own, { ready: 0, coming: false, budget: "now", ...replicas }).do).toBe(expected);
});

test("a canary gets pods with siblings, then second copies, then the rest", () => {
  const [sibling, copy, single] = [
    { pod: ready, step: { do: "evict" }, isLast: false },
    { pod: ready, step: { do: "release" }, isLast: true },
    { pod: ready, step: { do: "evict" }, isLast: true },
  ];
  const order = (moves, unproven) =>
    inCanaryOrder(moves, { unproven, proven: new Set() }).map(({ step }) => step.do);
  expect(order([sibling, copy, single])).toEqual(["evict", "wait", "wait"]);
  expect(order([copy, single], "default/web")).toEqual(["wait", "wait"]);
  expect(order([copy, single])).toEqual(["release", "wait"]);
  expect(order([single])).toEqual(["evict"]);
});

test("one pod tries a canary, then one of each workload, and then the rest", () => {
  const moves = ["web", "web", "web", "api", "api", "jobs"].map((uid, index) => ({
    pod: pod(`p${index}`, {
      status,
      metadata: { ownerReferences: [{ kind: "StatefulSet", name: uid, uid, controller: true }] },
    }),
    step: { do: "evict" },
    isLast: false,
  }));
  const going = (proven, unproven) =>
    inCanaryOrder(moves, { proven: new Set(proven), unproven }).flatMap(({ step }, index) =>
      step.do === "evict" ? index : [],
    );
  expect([going([]), going([], "default/p0"), going(["web"])]).toEqual([[0], [], [0, 1, 2, 3, 5]]);
});
