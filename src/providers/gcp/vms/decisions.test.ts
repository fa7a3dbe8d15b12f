import { describe, expect, test } from "vitest";
import { MINUTE } from "../../../runtime/time.ts";
import { GcpError } from "../client/errors.ts";
import { shortfall } from "./launcher.ts";
import { launchStatusOf } from "./operations.ts";
import { overridesFor } from "./overrides.ts";
import { newVmName, Ownership } from "./ownership.ts";
import { expiriesOf, lastLaunchAt } from "./run-limits.ts";
import { settle as settleFacts } from "./settle.ts";
import { shapeOf } from "./shape.ts";
import { availableZones, backOff, chooseZones } from "./zones.ts";

describe("an insert's overrides", () => {
  const SPOT_TEMPLATE = {
    provisioningModel: "SPOT",
    preemptible: true,
    instanceTerminationAction: "DELETE",
    preemptionNoticeDuration: { seconds: "120" },
  };
  const overrides = (spec, properties, joinToken?) =>
    overridesFor(
      { instanceTemplate: "workers", ...spec },
      { properties, machineType: {} },
      { name: "vm", labels: { ours: "1" }, joinToken, longNotice: true },
    );
  const standard = (properties) => overrides({ provisioningModel: "Standard" }, properties).scheduling;

  test("a Standard VM takes nothing of Spot from its template", () => {
    expect(standard({ scheduling: SPOT_TEMPLATE })).toEqual({
      provisioningModel: "STANDARD",
      preemptible: false,
      automaticRestart: true,
      onHostMaintenance: "MIGRATE",
      instanceTerminationAction: null,
      preemptionNoticeDuration: null,
    });
  });

  test("but keeps the action that a run limit needs, and never migrates a GPU", () => {
    const scheduling = { ...SPOT_TEMPLATE, maxRunDuration: { seconds: "3600" } };
    const patch = standard({ scheduling, guestAccelerators: [{ acceleratorCount: 1 }] });
    expect(patch).not.toHaveProperty("instanceTerminationAction");
    expect(patch.onHostMaintenance).toBe("TERMINATE");
  });

  test("a Standard template's own choices stand", () => {
    expect(standard({ scheduling: { automaticRestart: false } })).toEqual({ provisioningModel: "STANDARD" });
  });

  test.for(["FLEX_START", "RESERVATION_BOUND"])("a template's %s is kept", (provisioningModel) => {
    expect(standard({ scheduling: { provisioningModel } })).toEqual({ provisioningModel });
  });

  test("a Spot VM asks for the longer notice, unless its template has chosen", () => {
    const notice = (scheduling) =>
      overrides({ provisioningModel: "Spot" }, { scheduling }).scheduling.preemptionNoticeDuration;
    expect(notice({})).toEqual({ seconds: "120" });
    expect(notice({ preemptionNoticeDuration: { seconds: "0" } })).toBeUndefined();
  });

  test("the template's labels and metadata are kept, and ours win", () => {
    const items = [{ key: "startup-script" }, { key: "nodetide-join-token", value: "stale" }];
    expect(overrides({}, { labels: { team: "a", ours: "0" }, metadata: { items } }, "fresh")).toMatchObject({
      labels: { team: "a", ours: "1" },
      metadata: { items: [{ key: "startup-script" }, { key: "nodetide-join-token", value: "fresh" }] },
    });
  });
});

describe("ownership", () => {
  test("cluster names that a label cannot hold stay apart", () => {
    const names = ["prod", "Prod", "prod.eu", "prod-eu", "x".repeat(80), "x".repeat(81)];
    const values = names.map(
      (name) => new Ownership({ name, uid: "u" }, "batch", () => []).labels["nodetide-cluster"],
    );
    expect(new Set(values).size).toBe(names.length);
    for (const value of values) expect(value).toMatch(/^[a-z0-9_-]{1,63}$/);
  });

  const node = (labels = {}, lastHeartbeatTime = "2026-01-02T00:00:00Z") => ({
    metadata: { labels, creationTimestamp: "2026-01-02T00:00:00Z" },
    status: { conditions: [{ type: "Ready", lastHeartbeatTime }] },
  });
  const member = node({ "nodetide.io/node-group": "batch" });
  const marks = (cluster, uid?) => ({ "nodetide-cluster": cluster, "nodetide-cluster-uid": uid });
  test.for([
    ["our UID and no Node", marks("prod", "here"), [], "ours"],
    ["our UID and the cluster's former name", marks("old", "here"), [], "ours"],
    ["a twin's UID, even with a Node", marks("prod", "twin"), [member], "foreign"],
    ["no UID and a Node", marks("prod"), [node()], "ours"],
    ["no UID, the former name and a Node of the group", marks("old"), [member], "ours"],
    ["no UID, another name and a Node in no group", marks("other"), [node()], "foreign"],
    ["no UID and no Node", marks("prod"), [], "unverified"],
    ["no UID and a Node out of a backup", marks("prod"), [node({}, "2026-01-01T00:00:00Z")], "unverified"],
    ["our labels under another name", marks("prod", "here"), [], "unverified", "copy"],
  ])("a VM with %s", ([, labels, nodes, expected, name = "batch-0123456789"]) => {
    const ownership = new Ownership({ name: "prod", uid: "here" }, "batch", () => nodes);
    const vm = { name, labels: { ...labels, "nodetide-group": "batch" } };
    expect([ownership.owns(vm), ownership.isUnverified(vm)]).toEqual([
      expected === "ours",
      expected === "unverified",
    ]);
  });

  test.each(["a", "3d", "g".repeat(63)])("the group %s gives valid VM names", (group) => {
    expect(newVmName(group)).toMatch(/^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/);
  });
});

const launch = (zone = "a", more = {}) => ({
  name: zone,
  zone,
  requestId: zone,
  at: 0,
  operation: "op",
  ...more,
});
const observed = (statuses = {}, outcomes = {}) => ({
  usableZones: ["a", "b"],
  unreadZones: [],
  vms: new Map(Object.entries(statuses).map(([name, status]) => [name, { status }])),
  outcomes: new Map(Object.entries(outcomes)),
});
const failed = (reason, why = "Because.") => ({ error: new GcpError(reason, why) });
const settle = (cloud, ledger, now) => settleFacts({ cloud, machines: [], now }, ledger);

describe("the status of a launch", () => {
  const unanswered = launch("a", { operation: undefined });
  test.for([
    ["its operation cannot be read", launch(), observed(), 5, "pending"],
    ["its VM is staging", launch(), observed({ a: "STAGING" }), 5, "pending"],
    ["its VM runs", unanswered, observed({ a: "RUNNING" }), 60, "started"],
    [
      "it was preempted as it started",
      launch(),
      observed({ a: "TERMINATED" }, { a: failed("OutOfStock") }),
      0,
      "failed",
    ],
    ["its VM came and went", launch(), observed({}, { a: {} }), 0, "abandoned"],
    ["it has had no answer, briefly", unanswered, observed(), 1, "pending"],
    ["it has had no answer for too long", unanswered, observed(), 3, "abandoned"],
    ["its zone only answers with errors", { ...unanswered, trouble: "503" }, observed(), 1, "failed"],
    ["its VM never starts", launch(), observed({ a: "PROVISIONING" }), 11, "failed"],
    ["its operation never ends", launch(), observed(), 11, "abandoned"],
  ])("%s", ([, launch, observed, minutes, kind]) =>
    expect(launchStatusOf(launch, observed, minutes * MINUTE).kind).toBe(kind),
  );
});

test.for([
  ["a scale-up falls back to a larger type", undefined, 1],
  ["a consolidation, which is for one type's price, gives up its place", { id: "c", count: 1 }, 0],
])("in a stock-out of one type, %s", ([, launched, target]) => {
  const { zone } = launch();
  const usablePlacements = [2, 8].map((guestCpus) => {
    const name = `e2-standard-${guestCpus}`;
    return { zone, instanceType: name, machineType: { name, guestCpus, memoryMb: guestCpus * 4096 } };
  });
  const cloud = { ...observed({}, { a: failed("OutOfStock") }), usablePlacements };
  const launches = [launch("a", { machineType: "e2-standard-2", planned: `${zone}/e2-standard-2` })];
  const facts = { group: { spec: { autoscaling: {} } }, cloud, machines: [], now: 0 };
  const { ledger } = settleFacts(facts, { target: 1, removals: [], launched, gcp: { launches } });
  expect([ledger.target, ledger.plannedZones?.length ?? 0]).toEqual([target, target]);
});

describe("zones", () => {
  test("a stock-out backs off one zone, and fails the group only with the last", () => {
    const first = settle(
      observed({}, { a: failed("OutOfStock") }),
      { removals: [], gcp: { launches: [launch("a")] } },
      0,
    );
    expect(first.failure).toBeUndefined();
    expect(availableZones(["a", "b"], first.ledger.gcp.zones, 0)).toEqual(["b"]);

    const gcp = { ...first.ledger.gcp, launches: [launch("b")] };
    const second = settle(observed({}, { b: failed("OutOfStock") }), { removals: [], gcp }, 0);
    expect(second.failure).toMatchObject({ reason: "StockOut", outOfResources: true });
    expect(second.ledger.gcp).toMatchObject({ launches: [], zones: {} });
  });

  test.for([
    ["QuotaExceeded", "Limit: 8.0 in region us-east1.", ["us-west1-a"]],
    ["QuotaExceeded", "Limit: 8.0 in zone us-east1-b.", ["us-east1-c", "us-west1-a"]],
    ["SubnetFull", "IP space is exhausted.", ["us-west1-a"]],
    ["Refused", "No such disk type.", ["us-east1-c", "us-west1-a"]],
    ["PermissionDenied", "The location is not allowed.", ["us-east1-c", "us-west1-a"]],
  ])("%s (%s) leaves %j open", ([reason, why, open]) => {
    const usableZones = ["us-east1-b", "us-east1-c", "us-west1-a"];
    const cloud = { ...observed({}, { "us-east1-b": failed(reason, why) }), usableZones };
    const { failure, ledger } = settle(cloud, { removals: [], gcp: { launches: [launch("us-east1-b")] } }, 0);
    expect([failure, availableZones(usableZones, ledger.gcp.zones, 0)]).toEqual([undefined, open]);
  });

  describe("after a VM that never joined", () => {
    const spec = { replicas: 1, gcp: { join: "None" } };
    const settleWith = (ledger, { machines = [], cloud = {}, change = {} }) => {
      const reading = { ...observed(), templateId: "1", revision: "1/image", ...cloud };
      return settleFacts(
        { group: { spec: { ...spec, ...change } }, cloud: reading, machines, now: 0 },
        ledger,
      ).ledger;
    };
    const lost = { id: "vm", zone: "a", failure: "neverJoined" };
    const openUnder = (ledger) => availableZones(["a", "b"], ledger.gcp.zones, 0);

    test.for([
      ["nothing changes", {}, ["b"]],
      ["the size changes", { change: { replicas: 2 } }, ["b"]],
      ["the image family cannot be read", { cloud: { revision: undefined } }, ["b"]],
      ["the image family moves on", { cloud: { revision: "1/next" } }, ["a", "b"]],
      ["the template is made again", { cloud: { templateId: "2", revision: undefined } }, ["a", "b"]],
      ["the spec changes", { change: { gcp: { join: "BootstrapToken" } } }, ["a", "b"]],
    ])("if %s", ([, next, open]) => {
      expect(openUnder(settleWith(settleWith({ removals: [] }, { machines: [lost] }), next))).toEqual(open);
    });

    test("of an earlier template, none is skipped", () => {
      const machines = [{ ...lost, outdated: true }];
      expect(openUnder(settleWith({ removals: [] }, { machines }))).toEqual(["a", "b"]);
    });
  });

  test("a zone waits longer after each attempt, however many launches failed in it", () => {
    const once = backOff(backOff({}, "a", { now: 0 }), "a", { now: 1 });
    expect(once.a).toEqual({ failures: 1, until: MINUTE });
    expect(backOff(once, "a", { now: MINUTE }).a).toEqual({ failures: 2, until: 3 * MINUTE });
  });

  test("VMs go where the plan assumed if that is open, and otherwise where there are fewest", () => {
    expect(chooseZones(4, { open: ["a", "b"], taken: ["a"], planned: ["a", "c"] })).toEqual([
      "a",
      "b",
      "b",
      "a",
    ]);
  });
});

test.each([
  ["a staying VM", { state: "running" }, 0],
  ["a stopping VM", { state: "leaving" }, 1],
  ["a VM that is replaced ahead", { state: "running", removal: { surge: true, state: "Draining" } }, 1],
  [
    "a VM that drains at the group's maximum",
    { state: "running", removal: { surge: false, state: "Draining" } },
    0,
  ],
  ["a VM that is being deleted", { state: "running", removal: { surge: false, state: "Terminating" } }, 1],
])("a group of one with %s", (_, machine, lacks) => expect(shortfall({ target: 1 }, [machine])).toBe(lacks));

describe("a deletion", () => {
  const ledgerAfter = (statuses, outcomes, removals = [{ id: "a", state: "Terminating" }]) =>
    settle(observed(statuses, outcomes), { removals, gcp: { deletions: [launch()] } }, 0).ledger;

  test("stays on record for as long as its VM is there", () => {
    expect(ledgerAfter({ a: "TERMINATED" }, {})).toMatchObject({
      removals: [{ state: "Terminating" }],
      gcp: { deletions: [{}] },
    });
    expect(ledgerAfter({}, {}).gcp.deletions).toEqual([]);
  });

  test("that has long had no answer, as in a restored backup, has its VM checked again", () => {
    const ledger = {
      removals: [{ id: "a", state: "Terminating" }],
      gcp: { deletions: [launch("a", { operation: undefined })] },
    };
    const stateAt = (now) => settle(observed({ a: "RUNNING" }), ledger, now).ledger.removals[0].state;
    expect([stateAt(1000), stateAt(MINUTE)]).toEqual(["Terminating", "Drained"]);
  });

  test("that fails has its VM checked again, and is forgotten if the VM is kept", () => {
    const refusal = { a: failed("Refused") };
    expect(ledgerAfter({ a: "RUNNING" }, refusal)).toMatchObject({
      removals: [{ state: "Drained" }],
      gcp: { deletions: [{ failure: { why: "Because." } }] },
    });
    expect(ledgerAfter({ a: "RUNNING" }, refusal, []).gcp.deletions).toEqual([]);
  });
});

describe("run limits", () => {
  const at = (minutes) => new Date(minutes * MINUTE).toISOString();
  const vms = (count, scheduling) =>
    Array.from({ length: count }, (_, name) => ({
      name: `${name}`,
      status: "RUNNING",
      lastStartTimestamp: at(0),
      scheduling,
    }));
  const replacedAt = (...args) =>
    [...expiriesOf(...args).values()].map(({ replaceAt }) => replaceAt / MINUTE);

  test("VMs that would end together are replaced in turn, none in the first half of its time", () => {
    expect(replacedAt(vms(6, { maxRunDuration: { seconds: "3600" } }))).toEqual([50, 45, 40, 35, 30, 30]);
    expect(replacedAt(vms(1, {}))).toEqual([]);
  });

  test("no VM is replaced by one with the same terminationTime", () => {
    const scheduling = { terminationTime: at(120) };
    const template = { creationTimestamp: at(0), properties: { scheduling } };
    expect(replacedAt(vms(2, scheduling), template)).toEqual([110, 110]);
    expect(lastLaunchAt(template) / MINUTE).toBe(110);
    expect(replacedAt(vms(2, scheduling), { properties: {} })).toEqual([110, 105]);
  });
});

test("a template tells its nodes' model, system, labels and taints", () => {
  const script = "kubelet --node-labels=team=a --register-with-taints=gpu=1:NoSchedule --max-pods=32";
  const shape = (properties) => shapeOf({}, { properties, machineType: {} });
  expect(
    shape({
      scheduling: { provisioningModel: "FLEX_START" },
      metadata: { items: [{ key: "startup-script", value: script }] },
    }),
  ).toMatchObject({
    labels: { team: "a", "nodetide.io/lifecycle": "flex-start" },
    bootTaints: [{ key: "gpu" }],
    resources: { pods: "32" },
  });
  const disks = [{ boot: true, initializeParams: { sourceImage: "projects/windows-cloud/global/images/x" } }];
  expect(shape({ disks }).labels["kubernetes.io/os"]).toBe("windows");
});
