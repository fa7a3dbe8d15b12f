import { describe, expect, test } from "vitest";
import { ANNOTATIONS } from "../api/marks.ts";
import { PodEvents } from "../controller/autoscaler/pod-events.ts";
import { storedInventory } from "../inventory/inventory.ts";
import { isUnschedulable } from "../planner/demand.ts";
import { ago, budget, meta, NOW, node, nodeFrom, pod, pods, template } from "../planner/testing/objects.ts";
import { explainNode } from "./explain-node.ts";
import { explainPod } from "./explain-pod.ts";
import { ungroupedMachine } from "./machines.ts";
import { buildReport } from "./report.ts";
import { suggest } from "./suggest.ts";
import { Excerpt } from "./terminal/excerpt.ts";
import { explanationBlocks } from "./terminal/explanation.ts";
import { render, table, toned } from "./terminal/lines.ts";
import { statusBlocks } from "./terminal/status.ts";
import { controllerWarnings } from "./warnings.ts";

const noNodes = { nodesOfMachine: () => [], nodesOfGroup: () => [] };

const cluster = ({ nodes = [], pods = [], groups = [], verdicts = undefined, ...more } = {}) => ({
  now: NOW,
  acting: true,
  groups: groups.map((group) => ({ group, machines: storedInventory(group, noNodes, NOW) })),
  ungrouped: nodes.flatMap((each) => ungroupedMachine(each, NOW)),
  pods: {
    unschedulable: pods.filter(isUnschedulable),
    on: (name) => pods.filter(({ spec }) => spec.nodeName === name),
  },
  plans: verdicts && { up: () => ({ pods: new Map(Object.entries(verdicts)) }) },
  budgets: [],
  events: [],
  warnings: [],
  ...more,
});

const group = (status) => ({
  metadata: { ...meta("g"), creationTimestamp: ago(60_000) },
  spec: { aws: {}, replicas: 1 },
  status,
});

function draining(name, notice = {}, annotations = {}) {
  const notices = [
    { reason: "SpotInterruption", eventId: "spot", action: "drain", since: ago(10_000), ...notice },
  ];
  const each = node(name);
  each.metadata.annotations = {
    [ANNOTATIONS.agentRecord]: JSON.stringify({ v: 1, notices }),
    ...annotations,
  };
  return each;
}

describe("machines", () => {
  test("load counts every running pod's requests, and the pod count only workloads", () => {
    const own = [
      pod("web", { on: "n", cpu: "1", wants: { memory: "2Gi" } }),
      pod("logs", { on: "n", owner: "DaemonSet" }),
      pod("done", { on: "n", status: { phase: "Succeeded" } }),
    ];
    expect(buildReport(cluster({ nodes: [node("n")], pods: own })).ungrouped).toMatchObject([
      { id: "n", phase: "Ready", pods: 1, cpuPercent: 75, memoryPercent: 25 },
    ]);
  });

  test.for([
    { ageMs: 10_000, phase: "Joining", problems: 0 },
    { ageMs: 3_600_000, phase: "Failed", problems: 1 },
  ])("an unready Node in no group, $ageMs ms old, is $phase", ({ ageMs, phase, problems }) => {
    const report = buildReport(cluster({ nodes: [{ ...nodeFrom("n", template(), ageMs), status: {} }] }));
    expect([report.ungrouped[0].phase, report.problems.length]).toEqual([phase, problems]);
  });
});

describe("drains", () => {
  const web = [pod("web", { on: "n" })];
  const promised = {
    [ANNOTATIONS.replacement]: JSON.stringify({ v: 1, state: "promised", until: ago(-5000) }),
  };

  test.for([
    { name: "a budget that waits for a moved pod is no problem", limit: budget("web", 0, 3), severities: [] },
    { name: "a budget that can never allow one is", limit: budget("web", 0, 4), severities: ["warning"] },
    {
      name: "any budget is, near the deadline",
      limit: budget("web", 0, 3),
      deadline: ago(-30_000),
      severities: ["error"],
    },
  ])("$name", ({ limit, deadline, severities }) => {
    const report = buildReport(
      cluster({ nodes: [draining("n", { deadline })], pods: web, budgets: [limit] }),
    );
    expect(report.drains[0].pods).toEqual([
      { name: "default/web", state: "blocked", budgets: ["default/web"] },
    ]);
    expect(report.problems.map(({ severity }) => severity)).toEqual(severities);
  });

  test("one that waits for a promised replacement says so", () => {
    const waiting = cluster({ nodes: [draining("n", {}, promised)], pods: web });
    expect(explainNode(waiting, "n").drain.step).toBe("awaitingReplacement");
  });

  test("the nearest deadline comes first, and an unreadable one is none", () => {
    const nodes = [
      draining("a", { deadline: "soon", since: "?" }),
      draining("b", { deadline: ago(-90_000) }),
      draining("c", { deadline: ago(-20_000) }),
    ];
    const { drains } = buildReport(cluster({ nodes }));
    expect(drains.map(({ id }) => id)).toEqual(["c", "b", "a"]);
    expect(drains[2].deadline).toBeUndefined();
  });

  test.for([[null], [7], [{ action: "drain", reason: { odd: 1 } }]])(
    "a record with the notice %j spoils no report",
    (notice) => {
      const odd = node("n");
      odd.metadata.annotations = {
        [ANNOTATIONS.agentRecord]: JSON.stringify({ v: 1, notices: [notice].flat() }),
      };
      expect(buildReport(cluster({ nodes: [odd] })).ungrouped).toMatchObject([{ id: "n", phase: "Ready" }]);
    },
  );

  test("the timeline names a new machine's Node, and keeps one entry when that is gone", () => {
    const joined = group({ joins: [{ id: "i-1", at: NOW, ms: 7000, warm: false }] });
    const reportOf = (machines, before) =>
      buildReport({ ...cluster(), groups: [{ group: joined, machines }] }, before);
    const { timeline } = reportOf([], reportOf([{ id: "i-1", phase: "Ready", node: node("n") }]));
    expect(timeline).toMatchObject([{ message: "i-1 (n) became Ready, after a cold start that took 7s." }]);
  });

  test("the timeline tells of a drain's wait for its budget once, and of no echo of its notice", () => {
    const blocked = (name) => ({
      metadata: { resourceVersion: "1" },
      involvedObject: { kind: "Node", name: "n" },
      lastTimestamp: new Date(NOW).toISOString(),
      reason: "DrainBlocked",
      message: `Pod ${name} cannot be evicted`,
    });
    const echoed = draining("n");
    const echo = {
      reason: "Lifecycle",
      eventId: "l",
      action: "drain",
      since: new Date(NOW + 1000).toISOString(),
    };
    echoed.metadata.annotations[ANNOTATIONS.controllerRecord] = JSON.stringify({ v: 1, notices: [echo] });
    const { timeline } = buildReport({ ...cluster({ nodes: [echoed] }), events: ["a", "b"].map(blocked) });
    expect(timeline.map(({ reason }) => reason).sort()).toEqual(["DrainBlocked", "SpotInterruption"]);
  });

  test.for([
    { name: "tells when a drain ended", drainedAt: ago(10_000), reasons: ["Drained", "SpotInterruption"] },
    { name: "calls no node drained that went with its pods", reasons: ["SpotInterruption"] },
  ])("the timeline $name", ({ drainedAt, reasons }) => {
    const { timeline } = buildReport(cluster({ nodes: [draining("n", { drained: true, drainedAt })] }));
    expect(timeline.map(({ reason }) => reason)).toEqual(reasons);
  });

  test("the timeline keeps a notice, once, after its Node is gone", () => {
    const during = cluster({ nodes: [draining("n")] });
    const { timeline } = buildReport(cluster(), buildReport(during, buildReport(during)));
    expect(timeline).toMatchObject([{ subject: "n", reason: "SpotInterruption" }]);
  });
});

describe("problems", () => {
  test.for([
    { phase: "Joining", verdict: "unknown", problems: [] },
    { phase: "Ready", verdict: "unplaceable", problems: ["PodsUnplaceable"] },
  ])(
    "beside a fixed group's first machine that is $phase, a pod is $verdict",
    ({ phase, verdict, problems }) => {
      const refused = { kind: "unplaceable", groups: [{ group: "g", why: "the group has a fixed size" }] };
      const report = buildReport({
        ...cluster({ pods: [pod("web")], verdicts: { "default/web": refused } }),
        groups: [{ group: group({ conditions: [] }), machines: [{ id: "i-1", phase, cloudState: "" }] }],
      });
      expect(report.pending).toMatchObject([{ verdict }]);
      expect(report.problems.map(({ reason }) => reason)).toEqual(problems);
    },
  );

  test("one cause is told once, though Ready repeats it", () => {
    const failing = (type) => ({ type, status: "False", reason: "NotFound", message: "No such group." });
    const groups = [group({ conditions: [failing("Ready"), failing("Found")] })];
    expect(buildReport(cluster({ groups })).problems).toHaveLength(1);
  });

  test("a group that grows from zero is no error", () => {
    const conditions = [{ type: "Usable", status: "False", reason: "Starting", message: "1 starting." }];
    expect(buildReport(cluster({ groups: [group({ conditions })] })).problems).toMatchObject([
      { severity: "warning" },
    ]);
  });

  test("a group that no controller has answered is one", () => {
    expect(buildReport(cluster({ groups: [group(undefined)] })).problems).toMatchObject([
      { reason: "NotTakenUp" },
    ]);
  });
});

describe("pods", () => {
  test("replicas that wait for one reason are one entry, and the hopeless come first", () => {
    const verdicts = {
      "default/web-new-0": { kind: "upcoming", group: "g", machine: "i-1" },
      "default/web-new-1": { kind: "upcoming", group: "g", machine: "i-2" },
      "default/web-new-2": { kind: "unplaceable", groups: [] },
    };
    const { pending } = buildReport(cluster({ pods: pods(3), verdicts }));
    expect(pending.map(({ verdict, pods }) => [verdict, pods.length])).toEqual([
      ["unplaceable", 1],
      ["upcoming", 2],
    ]);
  });

  describe("that wait on a broken group", () => {
    const FAULT = "The launch template is gone.";
    const named = (name, templates, type = "CanLaunch") => ({
      ...group({ templates, conditions: [{ type, status: "False", message: FAULT }] }),
      metadata: meta(name),
    });
    const told = (groups, verdict) => {
      const seen = cluster({ groups, pods: [pod("web")], verdicts: { "default/web": verdict } });
      return { entry: buildReport(seen).pending[0], explained: explainPod(seen, pod("web")) };
    };

    test("are told of its fault first, and not of one in a group that would not hold them", () => {
      const groups = [named("a-lost", [], "Found"), named("b-small", [template()]), named("c", [template()])];
      const refusals = [
        { group: "a-lost", why: "nothing is known of the group's machines yet" },
        { group: "b-small", why: "needs 16 CPU" },
        { group: "c", why: FAULT },
      ];
      const { entry, explained } = told(groups, { kind: "unplaceable", groups: refusals });
      expect(entry.why).toBe("no node has room, and c, which could hold it, cannot launch machines");
      expect(entry.groups).toEqual([
        { group: "c", why: FAULT, fault: true },
        { group: "b-small", why: "needs 16 CPU" },
        { group: "a-lost", why: FAULT, fault: true },
      ]);
      expect(explained.groups).toEqual(entry.groups);
    });

    test.for(["grow", "upcoming"])("are not just promised a machine: %s", (kind) => {
      const { entry, explained } = told([named("g", [template()], "Sized")], { kind, group: "g" });
      expect(entry.why).toContain(FAULT);
      expect(explained.summary).toContain(FAULT);
    });
  });

  test("explain names the machine that is on its way", () => {
    const machines = [{ id: "i-1", state: "starting", since: NOW - 7000, joinBy: NOW + 1, fromPool: true }];
    const verdicts = { "default/web": { kind: "upcoming", group: "g", machine: "i-1" } };
    expect(explainPod(cluster({ groups: [group({ machines })], verdicts }), pod("web")).summary).toBe(
      "i-1 is on its way in g: Launching from the warm pool, 7s so far.",
    );
  });

  const pulling = {
    phase: "Pending",
    containerStatuses: [{ state: { waiting: { reason: "ImagePullBackOff" } } }],
  };
  test.for([
    { options: { on: "n", status: pulling }, verdict: "scheduled", says: "ImagePullBackOff" },
    { options: { on: "n" }, verdict: "scheduled", says: "That node is Draining" },
    { options: { on: "n", status: { phase: "Failed" } }, verdict: "finished", says: "Failed" },
    { options: { status: { conditions: [] } }, verdict: "unscheduled", says: "default-scheduler" },
    { options: {}, verdict: "unknown", says: "cannot be worked out" },
  ])("explain says $says", ({ options, verdict, says }) => {
    expect(explainPod(cluster({ nodes: [draining("n")] }), pod("web", options))).toMatchObject({
      verdict,
      summary: expect.stringContaining(says),
    });
  });
});

const textOf = (seen, all = false) => render(statusBlocks(buildReport(seen), new Excerpt(all)), false);
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

describe("a group whose status no controller has written, as in a dry run", () => {
  const seen = cluster({
    groups: [group(undefined)],
    nodes: [node("n")],
    pods: [pod("web")],
    verdicts: { "default/web": { kind: "unplaceable", groups: [] } },
    warnings: controllerWarnings([], NOW),
  });

  test("is not said to be empty, or of no help", () => {
    expect(buildReport(seen).problems).toMatchObject([{ severity: "warning", reason: "NotTakenUp" }]);
    expect(textOf(seen)).toMatch(/machines not known.*Nodes in no known group.*A dry run writes nothing/s);
    expect(explainPod(seen, pod("web"))).toMatchObject({
      verdict: "unknown",
      summary: expect.stringContaining("whether g would grow"),
    });
    expect(explainNode(seen, "n")).toMatchObject({
      verdict: "unknown",
      summary: expect.stringContaining("may be in g"),
    });
  });

  test("differs from one that the controller could not find", () => {
    const conditions = [{ type: "Ready", status: "False", message: "No such group." }];
    expect(
      explainPod({ ...seen, groups: [{ group: group({ conditions }), machines: [] }] }, pod("web")),
    ).toMatchObject({
      verdict: "unplaceable",
      groups: [{ why: "No such group." }],
    });
  });
});

describe("a machine that is not simply at work", () => {
  const withMachine = (machine, nodes = []) =>
    cluster({
      groups: [group({ ledger: { removals: [] }, machines: [{ id: "i-1", state: "running", ...machine }] })],
      nodes,
    });

  test("is counted as cordoned", () => {
    const cordoned = { ...node("n"), spec: { unschedulable: true } };
    const seen = cluster({ groups: [group({})] });
    seen.groups[0].machines = ungroupedMachine(cordoned, NOW);
    expect(buildReport(seen).groups[0].machines).toMatchObject([
      { phase: "Ready", cordoned: true, why: "cordoned" },
    ]);
    expect(textOf(seen)).toContain("1 Ready (1 cordoned)");
  });

  test.for([
    {
      machine: { doubt: "it was there before us" },
      reason: "MachineUnmatched",
      says: /^It is left alone: it has no Node/,
    },
    {
      machine: { startupTaint: "efs/not-ready" },
      reason: "MachineFailed",
      says: /start-up taint efs\/not-ready/,
    },
    { machine: { nodeDeleted: true }, reason: "MachineFailed", says: /its Node was deleted/ },
  ])("is explained as $says", ({ machine, reason, says }) => {
    const seen = withMachine({ joinBy: NOW - 1, ...machine });
    expect(buildReport(seen).problems.map((problem) => problem.reason)).toContain(reason);
    expect(explainNode(seen, "i-1").summary).toMatch(says);
  });

  test("is not said to enter the warm pool that it is leaving", () => {
    const seen = withMachine({ state: "warming", leavingPool: true, cloudState: "Warmed:Terminating" });
    expect(explainNode(seen, "i-1").summary).toBe("It is leaving the warm pool (Warmed:Terminating).");
  });

  test("is explained by the start-up taint that it still has", () => {
    const seen = withMachine({ joinBy: NOW + 1 });
    const taints = [{ key: "node.cilium.io/agent-not-ready", effect: "NoSchedule" }];
    seen.groups[0].machines[0].node = { ...node("n"), spec: { taints } };
    expect(explainNode(seen, "i-1").summary).toContain("node.cilium.io/agent-not-ready");
  });

  test("is explained, as in status, by what keeps its group from shrinking", () => {
    const seen = withMachine({});
    const conditions = [{ type: "Sized", status: "False", reason: "CannotShrink", message: "A budget." }];
    seen.groups[0] = {
      group: group({ ledger: { removals: [] }, conditions }),
      machines: ungroupedMachine(node("n"), NOW),
    };
    expect(explainNode(seen, "n").summary).toBe("It stays for now. A budget.");
  });

  test.each([
    [
      { command: { remove: ["n"], launch: [], cost: 0.096, saving: 0.096, moved: 2 } },
      /saves \$0.096 .* list prices/,
    ],
    [{ blocked: new Map([["n", "its price is not known"]]) }, /^It stays: its price is not known/],
    [{}, /^It stays: no way was found/],
  ])("is explained by the search for savings, where its group consolidates", (found, says) => {
    const spec = { aws: {}, autoscaling: { consolidation: "Replace" } };
    const plans = {
      down: () => ({ nodes: new Map([["n", { kind: "keep", why: "it is full" }]]) }),
      consolidation: () => ({ promising: new Set(), blocked: new Map(), ...found }),
    };
    const seen = { ...withMachine({}), plans };
    const status = { ledger: { removals: [] }, conditions: [{ type: "Ready", status: "True" }] };
    seen.groups[0] = { group: { ...group(status), spec }, machines: ungroupedMachine(node("n"), NOW) };
    expect(explainNode(seen, "n").summary).toMatch(says);
  });
});

describe("a large cluster", () => {
  const failing = (index) => [{ type: "Ready", status: "False", message: `${index} ${"long ".repeat(400)}` }];
  const groups = times(100, (index) => ({
    ...group({
      conditions: failing(index),
      machines: times(50, (at) => ({ id: `i-${index}-${at}`, state: "running" })),
    }),
    metadata: meta(`group-${index}`),
  }));
  const refusing = (why) => ({
    kind: "unplaceable",
    groups: groups.map(({ metadata }) => ({ group: metadata.name, why })),
  });
  const tooLarge = refusing("needs 64 CPU");
  const owned = (name, owner, namespace = "default") => {
    const made = pod(name);
    const ownerReferences = owner && [{ kind: "Job", name: owner, controller: true }];
    return { ...made, metadata: { ...made.metadata, namespace, ownerReferences } };
  };
  function waiting(make, verdictOf = () => tooLarge) {
    const pods = times(5000, make);
    const verdicts = Object.fromEntries(
      pods.map(({ metadata }) => [`${metadata.namespace}/${metadata.name}`, verdictOf(metadata.name)]),
    );
    return cluster({ groups, pods, verdicts, nodes: times(200, (index) => draining(`n-${index}`)) });
  }

  test.for([
    { of: "one workload", make: (index) => owned(`web-${index}`, "web"), workload: "default/web" },
    { of: "no owner", make: (index) => owned(`web-${index}`), workload: "default/web-*" },
    { of: "a Job each", make: (index) => owned(`run-${index}-x`, `run-${index}`), workload: "default/run-*" },
    {
      of: "a volume each",
      make: (index) => owned(`db-${index}`, "db"),
      verdictOf: (name) => ({ kind: "ignored", why: `waits for its volume claim data-${name} to be bound` }),
      workload: "default/db",
    },
  ])("with 5,000 pending pods of $of has one entry for them", ({ make, verdictOf, workload }) => {
    const { pending } = buildReport(waiting(make, verdictOf));
    expect(pending.map((entry) => [entry.workload, entry.pods.length])).toEqual([[workload, 5000]]);
  });

  test("fits two screens, and --all has the rest", () => {
    const seen = waiting((index) => owned(`web-${index}`, "web", `team-${index % 50}`));
    const text = textOf(seen);
    expect(text.split("\n").length).toBeLessThan(80);
    expect(text.length).toBeLessThan(10_000);
    expect(text).toMatch(/group-0, group-1, group-2 and 97 more +needs 64 CPU/);
    expect(text).toContain("and 45 more workloads");
    expect(textOf(seen, true)).toContain("i-99-49");
  });

  test("gets a short explanation and a short Event for a pod, though each group has its own reason", () => {
    const verdict = {
      kind: "unplaceable",
      groups: groups.map(({ metadata, status }) => ({
        group: metadata.name,
        why: status.conditions[0].message,
      })),
    };
    const explanation = explainPod(cluster({ groups, verdicts: { "default/web": verdict } }), pod("web"));
    expect(explanation.groups).toHaveLength(100);
    expect(render(explanationBlocks(explanation, new Excerpt(false)), false).length).toBeLessThan(10_000);
    const events = [];
    new PodEvents({ emit: (event) => events.push(event) }).record(new Map([["web", verdict]]), { get: pod });
    expect(events[0].message).toMatch(/^No node group can hold this pod\. group-0: .{1,900} has the rest$/);
  });
});

test.for([
  { name: "was just renewed", spec: { holderIdentity: "a", renewTime: ago(2000) }, states: [] },
  { name: "has lapsed", spec: { holderIdentity: "a", renewTime: ago(60_000) }, states: ["stopped"] },
  { name: "was given up", spec: { holderIdentity: "", renewTime: ago(2000) }, states: ["stopped"] },
  { name: "was never held", spec: {}, states: ["unknown"] },
])("a Lease that $name gives the gaps $states", ({ spec, states }) => {
  const gaps = controllerWarnings([{ spec: { leaseDurationSeconds: 15, ...spec } }], NOW);
  expect(gaps.map(({ state }) => state)).toEqual(states);
});

test.for([
  { typed: "wbe-1", near: ["web-1"] },
  { typed: "reports", near: ["reports-5d8f7-abcde"] },
  { typed: "database", near: [] },
  { typed: "x", near: [] },
])("$typed suggests $near", ({ typed, near }) => {
  expect(suggest(typed, ["web-1", "web-22", "reports-5d8f7-abcde"])).toEqual(near);
});

test("text from the cluster carries no escape sequence or line break to the terminal", () => {
  const lines = table([[toned("red", "a\x1b[2Jb"), "c\nd\u202e\x9be"]]);
  expect(render([lines], false)).toBe("a [2Jb  c d e\n");
  expect(render([lines], true)).toBe("\x1b[31ma [2Jb\x1b[39m  c d e\n");
});
