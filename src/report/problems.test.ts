import { expect, test } from "vitest";
import { ago, budget, NOW, node, pod } from "../planner/testing/objects.ts";
import { MINUTE } from "../runtime/time.ts";
import { findProblems } from "./problems.ts";

const withReady = (name, status, more) =>
  pod(name, { status: { conditions: [{ type: "Ready", status }] }, ...more });

test("a drain that has long been blocked names the pod that its budget waits for", () => {
  const pods = [
    withReady("stranger", "False", { on: "n", app: "other" }),
    withReady("down", "False", { on: "n" }),
    withReady("up", "True", { on: "n" }),
  ];
  const cluster = {
    now: NOW,
    groups: [],
    ungrouped: [{ id: "n", node: node("n") }],
    pods: { unschedulable: [], on: () => pods },
    budgets: [budget("web", 0, 3), budget("other", 0, 3)],
  };
  const blocked = { state: "blocked", budgets: ["default/web"] };
  const drain = { node: "old", step: "evicting", since: ago(6 * MINUTE), pods: [blocked] };
  expect(findProblems(cluster, [drain], []).map(({ message }) => message)).toEqual([
    "Its drain is blocked: the budget default/web allows no eviction of 1 pod, and waits for pod default/down, which is not Ready on n.",
  ]);
});
