import { describe, expect, test } from "vitest";
import { GcpError } from "../../cloud/gcp/errors.ts";
import { MINUTE } from "../../runtime/time.ts";
import { settle } from "./accounting.ts";
import { fateOf } from "./calls.ts";
import { shortfall } from "./launcher.ts";
import { overridesFor } from "./overrides.ts";
import { newVmName, Ownership } from "./ownership.ts";
import { chooseZones, close, openZones } from "./zones.ts";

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
      { name: "vm", labels: { ours: "1" }, joinToken },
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
    const values = names.map((name) => new Ownership(name, "batch").labels["nodetide-cluster"]);
    expect(new Set(values).size).toBe(names.length);
    for (const value of values) expect(value).toMatch(/^[a-z0-9_-]{1,63}$/);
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
const evidence = (statuses = {}, outcomes = {}) => ({
  spec: { zones: ["a", "b"] },
  vms: new Map(Object.entries(statuses).map(([name, status]) => [name, { status }])),
  outcomes: new Map(Object.entries(outcomes)),
});
const failed = (reason) => ({ error: new GcpError(reason, "Because.") });

describe("the fate of a launch", () => {
  const unanswered = launch("a", { operation: undefined });
  test.for([
    ["its operation cannot be read", launch(), evidence(), 5, "pending"],
    ["its VM is staging", launch(), evidence({ a: "STAGING" }), 5, "pending"],
    ["its VM runs", unanswered, evidence({ a: "RUNNING" }), 60, "started"],
    [
      "it was preempted as it started",
      launch(),
      evidence({ a: "TERMINATED" }, { a: failed("OutOfStock") }),
      0,
      "failed",
    ],
    ["its VM came and went", launch(), evidence({}, { a: {} }), 0, "abandoned"],
    ["it has had no answer, briefly", unanswered, evidence(), 1, "pending"],
    ["it has had no answer for too long", unanswered, evidence(), 3, "abandoned"],
    ["its operation never ends", launch(), evidence(), 11, "abandoned"],
  ])("%s", ([, launch, evidence, minutes, kind]) =>
    expect(fateOf(launch, evidence, minutes * MINUTE).kind).toBe(kind),
  );
});

describe("zones", () => {
  test("a stock-out closes one zone, and fails the group only with the last", () => {
    const first = settle(
      evidence({}, { a: failed("OutOfStock") }),
      { removals: [], gcp: { launches: [launch("a")] } },
      0,
    );
    expect(first.failure).toBeUndefined();
    expect(openZones(["a", "b"], first.ledger.gcp.zones, 0)).toEqual(["b"]);

    const gcp = { ...first.ledger.gcp, launches: [launch("b")] };
    const second = settle(evidence({}, { b: failed("OutOfStock") }), { removals: [], gcp }, 0);
    expect(second.failure).toMatchObject({ reason: "StockOut", outOfResources: true });
    expect(second.ledger.gcp).toMatchObject({ launches: [], zones: {} });
  });

  test("a quota fails the group at once, as it is the region's", () => {
    const { failure } = settle(
      evidence({}, { a: failed("QuotaExceeded") }),
      { removals: [], gcp: { launches: [launch()] } },
      0,
    );
    expect(failure).toMatchObject({ reason: "QuotaExceeded", outOfResources: true });
  });

  test("a zone waits longer after each round, however many launches failed in it", () => {
    const once = close(close({}, "a", 0), "a", 1);
    expect(once.a).toEqual({ failures: 1, until: MINUTE });
    expect(close(once, "a", MINUTE).a).toEqual({ failures: 2, until: 3 * MINUTE });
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
  ["a VM that is replaced ahead", { state: "running", removal: { extra: true, step: "draining" } }, 1],
  [
    "a VM that drains at the group's maximum",
    { state: "running", removal: { extra: false, step: "draining" } },
    0,
  ],
  ["a VM that has been let go", { state: "running", removal: { extra: false, step: "sent" } }, 1],
])("a group of one with %s", (_, machine, lacks) => expect(shortfall({ target: 1 }, [machine])).toBe(lacks));

describe("a deletion", () => {
  const ledgerAfter = (statuses, outcomes, removals = [{ id: "a", step: "sent" }]) =>
    settle(evidence(statuses, outcomes), { removals, gcp: { deletions: [launch()] } }, 0).ledger;

  test("stays on record for as long as its VM is there", () => {
    expect(ledgerAfter({ a: "TERMINATED" }, {})).toMatchObject({
      removals: [{ step: "sent" }],
      gcp: { deletions: [{}] },
    });
    expect(ledgerAfter({}, {}).gcp.deletions).toEqual([]);
  });

  test("that fails has its VM cleared anew, and is forgotten if the VM is kept", () => {
    const refusal = { a: failed("Refused") };
    expect(ledgerAfter({ a: "RUNNING" }, refusal)).toMatchObject({
      removals: [{ step: "drained" }],
      gcp: { deletions: [{ failure: { why: "Because." } }] },
    });
    expect(ledgerAfter({ a: "RUNNING" }, refusal, []).gcp.deletions).toEqual([]);
  });
});
