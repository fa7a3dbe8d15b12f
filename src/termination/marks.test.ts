import fc from "fast-check";
import { expect, test } from "vitest";
import { TAINTS } from "../api/marks.ts";
import { noticesOn, recordOf } from "../api/termination.ts";
import { EXCLUDE_FROM_LOAD_BALANCERS, HANDLER_NAMES } from "./handler-names.ts";
import { addNotice, amendNotice, isNotified, marksFor, removeMarks } from "./marks.ts";
import { toRecorded } from "./notice.ts";

const policy = { handlerTaintEffect: "NoSchedule", excludeFromLoadBalancers: true };

function merge(target, patch = {}) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merge(result[key], value);
  }
  return result;
}

function add(node, { owner, reason }) {
  const notice = { reason, eventId: reason, action: "drain", description: "" };
  return addNotice(node, { owner, instanceId: "i-1" }, toRecorded(notice, 0), marksFor(notice, policy));
}

test("a notice's origin is in its first write, and a repeat does not undo a change to it", () => {
  const notice = {
    reason: "Lifecycle",
    eventId: "e",
    action: "drain",
    description: "",
    origin: { hook: "open" },
  };
  const author = { owner: "controller", instanceId: "i-1" };
  const mark = (node) =>
    merge(node, addNotice(node, author, toRecorded(notice, 0), marksFor(notice, policy)));
  const marked = mark({ metadata: {} });
  expect(noticesOn(marked)[0].origin).toEqual({ hook: "open" });
  const finished = merge(marked, amendNotice(marked, "controller", "e", { origin: {} }));
  expect(noticesOn(mark(finished))[0].origin).toEqual({});
});

test.for([
  ["", "i-1"],
  ["i-1", ""],
])("notices from before and after the agent knew its instance id share a record: %j", (ids) => {
  const marked = ids.reduce(
    (node, instanceId) => {
      const notice = { reason: "Rebalance", eventId: `e${instanceId}`, action: "drain", description: "" };
      const author = { owner: "agent", instanceId };
      return merge(node, addNotice(node, author, toRecorded(notice, 0), marksFor(notice, policy)));
    },
    { metadata: {} },
  );
  expect(recordOf(marked, "agent")).toMatchObject({ instanceId: "i-1", notices: [{}, {}] });
});

const nodes = fc
  .record({
    cordoned: fc.boolean(),
    excluded: fc.boolean(),
    taints: fc.subarray(["example.com/gpu", HANDLER_NAMES.Rebalance.taint]),
  })
  .map(({ cordoned, excluded, taints }) => ({
    metadata: { annotations: {}, labels: excluded ? { [EXCLUDE_FROM_LOAD_BALANCERS]: "ops" } : {} },
    spec: { ...(cordoned && { unschedulable: true }), taints: taints.map((key) => ({ key })) },
  }));
const hooks = fc.record({
  owner: fc.constantFrom("agent", "controller"),
  reason: fc.constantFrom("Rebalance", "Maintenance", "ScaleDown"),
  adds: fc.boolean(),
});

test("in any order of notices, marks stand while one does, and the Node ends as others left it", () => {
  const property = fc.property(nodes, fc.array(hooks, { maxLength: 12 }), (original, history) => {
    let node = original;
    for (const step of history) {
      node = merge(node, step.adds ? add(node, step) : amendNotice(node, step.owner, step.reason, null));
      if (step.adds) expect(add(node, step)).toBeUndefined();
      if (noticesOn(node).length === 0) expect(node).toEqual(original);
      for (const { reason } of noticesOn(node)) {
        const wanted = [TAINTS.retiring, HANDLER_NAMES[reason].taint ?? TAINTS.retiring];
        expect(node.spec.taints.map(({ key }) => key)).toEqual(expect.arrayContaining(wanted));
        expect(node.spec.unschedulable).toBe(true);
      }
    }
    expect(merge(node, removeMarks(node))).toEqual(original);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test("any event id makes a taint value that Kubernetes takes", () => {
  const property = fc.property(fc.string({ unit: "grapheme", maxLength: 100, size: "max" }), (eventId) => {
    const [, { value }] = marksFor({ reason: "Maintenance", eventId }, policy).taints;
    expect(value).toMatch(/^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/);
  });
  fc.assert(property, { seed: 1 });
});

test("a change of state is no news after a reported drain, though another kind of notice is", () => {
  const marked = merge(
    { metadata: {}, spec: {} },
    add({ metadata: {} }, { owner: "agent", reason: "Rebalance" }),
  );
  const reported = merge(marked, amendNotice(marked, "agent", "Rebalance", { notified: true }));
  const isOld = (node, reason) =>
    isNotified(node, "controller", { reason, eventId: "later", action: "drain" });
  expect([
    isOld(marked, "StateChange"),
    isOld(reported, "StateChange"),
    isOld(reported, "Lifecycle"),
  ]).toEqual([false, true, false]);
});
