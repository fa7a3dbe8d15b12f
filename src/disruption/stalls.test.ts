import { expect, test } from "vitest";
import { Budgets } from "../planner/budgets.ts";
import { ago, budget, NOW, pod } from "../planner/testing/objects.ts";
import { MINUTE } from "../runtime/time.ts";
import { Stalls } from "./stalls.ts";

const withReady = (name, on, status, minutes) =>
  pod(name, {
    on,
    status: { conditions: [{ type: "Ready", status, lastTransitionTime: ago(minutes * MINUTE) }] },
  });
const ready = (on) => withReady(`ready-on-${on}`, on, "True", 60);
const down = (on) => withReady("down", on, "False", 6);
const starting = (on) => withReady("starting", on, "False", 1);
/** Of four pods, three must be healthy, and are. */
const SPENT = { budgets: [budget("web", 0, 3)] };

test.each([
  ["a single replica", [], {}, "goes"],
  ["a pod with a Ready sibling", [ready("b"), down("b")], {}, "goes"],
  ["the last Ready pod, whose sibling is down", [down("b")], {}, "stays"],
  ["the same, whose sibling is starting", [starting("b")], {}, "waits"],
  ["the same, whose sibling moves with it", [down("a")], {}, "goes"],
  ["the same, with a second copy", [down("b")], { startsFirst: () => true }, "goes"],
  ["the same, whose sibling may take the replacement", [pod("pending")], {}, "goes"],
  ["the same, once that has failed", [pod("pending")], { hasFailed: true }, "stays"],
  ["a budget that waits for a pod that is down", [ready("b"), down("b")], SPENT, "stays"],
  ["one that waits for a pod that is starting", [ready("b"), starting("b")], SPENT, "goes"],
  ["one that the drain itself will mend", [ready("b"), down("a")], SPENT, "goes"],
])("%s", (_, others, { budgets = [], ...drain }, expected) => {
  const all = [ready("a"), ...others];
  const pods = all.filter(({ spec }) => spec.nodeName === "a");
  const stall = new Stalls(all, new Budgets(budgets), NOW).of({
    pods,
    needingBudget: pods,
    startsFirst: () => false,
    ...drain,
  });
  expect(stall ? (stall.passing ? "waits" : "stays") : "goes").toBe(expected);
});
