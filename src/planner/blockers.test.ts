import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../runtime/time.ts";
import { removalBlocker, whyDrainCannotFinish, whyNodeIsKept } from "./blockers.ts";
import { planScaleDown } from "./scale-down.ts";
import { ago, budget, group, NOW, node, pod, pods, snapshot } from "./testing/objects.ts";
import { trimPod } from "./trim.ts";

const SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const HOLD = "karpenter.sh/do-not-disrupt";

const noted = (annotations, more = {}) => ({ metadata: { annotations }, ...more });
const started = (ms) => ({ status: { startTime: ago(ms) } });
const unready = (ms = 0) => ({
  status: { conditions: [{ type: "Ready", status: "False", lastTransitionTime: ago(ms) }] },
});
const withStatus = (status, spec = {}) => {
  const base = budget("web", 0);
  return { ...base, spec: { ...base.spec, ...spec }, status: { ...base.status, ...status } };
};
const allowsNone = withStatus({ desiredHealthy: 4 });
const verdictOn = (more) =>
  planScaleDown(
    snapshot({ nodes: [node("n"), node("other")], groups: [group("g", { nodes: ["n"] })], ...more }),
    new Map(),
  );

test.each([
  ["safe-to-evict false", noted({ [SAFE]: "false" }), [], "=false"],
  ["on-completion", noted({ [SAFE]: "on-completion" }), [], "=on-completion"],
  ["on-completion, once done", noted({ [SAFE]: "on-completion" }, { status: { phase: "Succeeded" } }), []],
  ["safe-to-evict false on a DaemonSet's pod", noted({ [SAFE]: "false" }, { owner: "DaemonSet" }), []],
  ["do-not-disrupt on a Job's pod", noted({ [HOLD]: "true" }, { owner: "Job" }), [], HOLD],
  ["do-not-disrupt on a DaemonSet's pod", noted({ [HOLD]: "true" }, { owner: "DaemonSet" }), [], HOLD],
  ["do-not-disrupt beside safe-to-evict", noted({ [HOLD]: "true", [SAFE]: "true" }), [], HOLD],
  ["do-not-disrupt, once done", noted({ [HOLD]: "true" }, { status: { phase: "Failed" } }), []],
  ["a duration that runs", noted({ [HOLD]: "30m" }, started(29 * MINUTE)), [], "=30m"],
  ["a duration as only Go writes it", noted({ [HOLD]: "+.5h10us" }, started(29 * MINUTE)), [], HOLD],
  ["a duration that has not begun", noted({ [HOLD]: "1s" }), [], HOLD],
  ["a duration that is over", noted({ [HOLD]: "30m" }, started(30 * MINUTE)), []],
  ["do-not-disrupt false", noted({ [HOLD]: "false" }), []],
  ["a negative duration", noted({ [HOLD]: "-5m" }), []],
  ["a budget that allows none", {}, [allowsNone], "allows no eviction"],
  ["two budgets", {}, [budget("web", 1), { ...budget("all", 1), spec: { selector: {} } }], "several"],
  ["an unready pod of a healthy service", unready(), [withStatus({ currentHealthy: 3 })]],
  [
    "an unready pod of a sick service",
    unready(),
    [withStatus({ currentHealthy: 3, desiredHealthy: 4 })],
    "allows no",
  ],
  [
    "an unready pod under AlwaysAllow",
    unready(),
    [withStatus({ currentHealthy: 3, desiredHealthy: 4 }, { unhealthyPodEvictionPolicy: "AlwaysAllow" })],
  ],
  [
    "a Ready pod under AlwaysAllow",
    {},
    [withStatus({ desiredHealthy: 4 }, { unhealthyPodEvictionPolicy: "AlwaysAllow" })],
    "allows no",
  ],
])("for the planner and for a set size alike: %s", (_, options, budgets, why = undefined) => {
  const own = [trimPod(pod("p", { on: "n", ...options }))];
  expect(whyDrainCannotFinish(own, budgets, NOW)).toEqual(why && expect.stringContaining(why));
  expect(verdictOn({ pods: own, budgets }).nodes.get("n")).toMatchObject(
    why ? { kind: "keep", why: expect.stringContaining(why) } : { kind: "remove" },
  );
});

test("the planner looks again when a do-not-disrupt duration ends", () => {
  const own = [pod("p", { on: "n", ...noted({ [HOLD]: "1h" }, started(MINUTE)) })];
  expect(verdictOn({ pods: own }).recheckAt).toBe(NOW + HOUR - MINUTE);
});

test.each([
  ["a bare pod", { owner: "" }, []],
  ["local storage", { spec: { volumes: [{ name: "tmp", emptyDir: {} }] } }, []],
  ["a budget that is recovering", {}, [budget("web", 0, 3)]],
])("a set size outranks %s", (_, options, budgets) => {
  expect(whyDrainCannotFinish([pod("p", { on: "n", ...options })], budgets, NOW)).toBeUndefined();
});

test.each([
  ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "true", true],
  [HOLD, "true", true],
  [HOLD, "false", false],
])("a Node annotated %s=%s", (key, value, kept) => {
  const own = node("n");
  own.metadata.annotations = { [key]: value };
  expect(whyNodeIsKept(own)).toBe(kept ? `it is annotated ${key}=true` : undefined);
  expect(verdictOn({ nodes: [own] }).nodes.get("n").kind).toBe(kept ? "keep" : "remove");
});

test.each([
  ["fit elsewhere", "1", [], false],
  ["all fit elsewhere but the last", "1500m", [], false],
  ["fit nowhere", "2", [], true],
  ["fit only a node that would be added", "2", [group("more")], false],
])("a budget that allows one eviction at a time, when two pods %s", (_, taken, groups, stuck) => {
  const own = pods(2, { on: "n" });
  const budgets = [budget("web", 1)];
  const cluster = snapshot({
    nodes: [node("n"), node("other")],
    pods: [...own, pod("big", { on: "other", app: "db", cpu: taken })],
    groups,
  });
  expect(whyDrainCannotFinish(own, budgets, NOW, cluster)).toEqual(
    stuck ? expect.stringContaining("lets only 1 of its 2 pods") : undefined,
  );
});

test.each([
  ["is starting", { on: "other", ...unready(MINUTE) }, false],
  ["has long been unready", { on: "other", ...unready(HOUR) }, true],
  ["is unschedulable", {}, true],
])("a spent budget whose missing pod %s", (_, options, stuck) => {
  const own = [pod("p", { on: "n" })];
  const cluster = snapshot({ nodes: [node("n"), node("other")], pods: [...own, trimPod(pod("q", options))] });
  expect(whyDrainCannotFinish(own, [budget("web", 0, 3)], NOW, cluster)).toEqual(
    stuck ? expect.stringContaining("not coming up") : undefined,
  );
});

test.each([
  ["have no controller", noted({ [SAFE]: "true" }, { owner: "" })],
  ["are expendable", { spec: { priority: -100 } }],
])("the planner keeps a node whose pods would use up their budget because they %s", (_, options) => {
  const result = (allowed) =>
    verdictOn({
      pods: pods(2, { on: "n", cpu: "100m", ...options }),
      budgets: [budget("web", allowed)],
    }).nodes.get("n");
  expect(result(1)).toEqual({ kind: "keep", why: expect.stringContaining("lets only 1 of its 2") });
  expect(result(2).kind).toBe("remove");
});

test("starts no drain whose pods would all return under their budget", () => {
  const own = pods(2, { on: "n", cpu: "100m", spec: { tolerations: [{ operator: "Exists" }] } });
  const budgets = [budget("web", 1)];
  expect(whyDrainCannotFinish(own, budgets, NOW)).toContain("tolerate the cordon");
  expect(verdictOn({ pods: own, budgets }).nodes.get("n").why).toContain("tolerate the cordon");
});

test("a budget lets a drain of a young system pod go on, even while it is spent", () => {
  const inSystem = (object) => ({ ...object, metadata: { ...object.metadata, namespace: "kube-system" } });
  const own = [inSystem(pod("p", { on: "n" }))];
  expect(removalBlocker(own, [], NOW)).toContain("system pod");
  expect(removalBlocker(own, [inSystem(allowsNone)], NOW)).toBeUndefined();
});
