import { describe, expect, test } from "vitest";
import { takeInventory } from "../inventory/inventory.ts";
import { group, idOf, ledger, lookup, machine, NOW, node, removal } from "../inventory/testing/machines.ts";
import { activeBackoff } from "../ledger/launch-backoff.ts";
import { wantedSize } from "../ledger/ledger.ts";
import { whyDrainCannotFinish } from "../planner/blockers.ts";
import { MINUTE } from "../runtime/time.ts";
import { decide } from "./decide.ts";
import { massFailureOf } from "./group-health.ts";

const AUTO = { autoscaling: { maxSize: 5 } };
const STOCK_OUT = { reason: "StockOut", why: "None left.", outOfResources: true };
const serials = (count) => Array.from({ length: count }, (_, index) => index + 1);
const pod = (metadata = {}) => ({ metadata: { name: "web", namespace: "default", ...metadata } });

function decided(before, { spec = AUTO, count = 3, cloud, pods = {}, now = NOW, ...more } = {}) {
  const { read = serials(count).map((one) => machine(one)), nodes = serials(count).map((one) => node(one)) } =
    more;
  const machines = takeInventory(before.removals, read, lookup(nodes), now);
  const size = { desired: wantedSize(before), min: 0, max: 10 };
  return decide(before, {
    group: group(spec),
    cloud: { machines: read, zones: ["a"], shapeKey: "v1", size, trimsItself: true, ...cloud },
    machines,
    podsOn: ({ id }) => pods[id] ?? [],
    whyNotDrain: ({ id }) => whyDrainCannotFinish(pods[id] ?? [], [], now),
    workloadsOn() {},
    stallOf() {},
    hasPendingPods: () => false,
    newcomers: [],
    joinMs: 15 * MINUTE,
    massFailure: massFailureOf(machines),
    joined: false,
    backoffMs: MINUTE,
    now,
    ...more,
  });
}

test("a group at its size needs nothing", () => {
  expect(decided(ledger(3))).toEqual({ ledger: ledger(3), events: [], blocked: {}, due: [] });
});

test("an outdated surplus machine is not taken back to fill the place of another's replacement", () => {
  const { ledger: after } = decided(ledger(1), {
    spec: { replicas: 1, renewal: { outdated: true, maxSurge: 1, soak: "5m" } },
    count: 2,
    read: serials(2).map((one) => machine(one, { outdated: true })),
    cloud: { revision: "v2", size: { desired: 2, min: 0, max: 10 } },
  });
  expect(after.removals.map(({ reason }) => reason)).toEqual(["Surplus", "Outdated"]);
});

test("a roll passes over a node whose drain would only wait, and launches nothing for it", () => {
  const rolled = (stall) => {
    const { ledger: after, due } = decided(ledger(2), {
      spec: { replicas: 2, renewal: {} },
      count: 2,
      read: serials(2).map((one) => machine(one, { outdated: true })),
      cloud: { revision: "v2" },
      stallOf: ({ id }) => (id === idOf(1) ? stall : undefined),
    });
    return [after.removals.map(({ id }) => id), due[0].state];
  };
  expect([rolled({ why: "down" }), rolled({ why: "starting", passing: true })]).toEqual([
    [[idOf(2)], "Blocked"],
    [[idOf(2)], "Renewing"],
  ]);
});

test("a node whose drain was rolled back names the pod that it waited for", () => {
  const spared = { [idOf(1)]: { why: "rolled back", until: NOW + MINUTE } };
  const waitsFor = (stall) =>
    decided(
      { ...ledger(1), spared },
      {
        spec: { replicas: 1, renewal: {} },
        count: 1,
        read: [machine(1, { outdated: true })],
        cloud: { revision: "v2" },
        stallOf: () => stall,
      },
    ).due[0].waitsFor;
  expect([{ why: "down" }, { why: "starting", passing: true }, undefined].map(waitsFor)).toEqual([
    "down",
    expect.stringMatching(/^rolled back; the next try/),
    expect.stringMatching(/^rolled back; the next try/),
  ]);
});

test("our bounds apply within the cloud group's own", () => {
  const cloud = { size: { desired: 3, min: 0, max: 4 } };
  expect(decided(ledger(3), { spec: { replicas: 9 }, cloud }).ledger.target).toBe(4);
});

describe("replacing ahead", () => {
  const interrupted = (notice, more) =>
    decided(ledger(3), { nodes: [node(1, { notice }), node(2), node(3)], ...more });

  test.each([
    ["a Spot notice", "SpotInterruption", {}, 4],
    ["maintenance, even under Capacity Rebalancing", "Maintenance", { cloud: { replacesSpot: true } }, 4],
    ["a lifecycle state, or scale-in would undo itself", "Lifecycle", {}, 3],
    ["Spot under Capacity Rebalancing", "SpotInterruption", { cloud: { replacesSpot: true } }, 3],
    ["a group at its maximum", "SpotInterruption", { spec: { autoscaling: { maxSize: 3 } } }, 3],
    ["a paused group", "SpotInterruption", { spec: { ...AUTO, paused: true } }, 3],
  ])("%s", (_, notice, more, size) => {
    const after = interrupted(notice, more).ledger;
    expect([after.target, wantedSize(after)]).toEqual([3, size]);
  });

  test("gives up its extra place when growth takes the group to its maximum", () => {
    const before = ledger(5, { removals: [removal(1, { reason: "Interrupted" })] });
    const nodes = [node(1, { notice: "Rebalance" }), node(2), node(3)];
    const cloud = { size: { desired: 4, min: 0, max: 10 } };
    expect(wantedSize(decided(before, { nodes, cloud }).ledger)).toBe(5);
  });

  test("is called off with its notice", () => {
    expect(
      decided(ledger(2, { removals: [removal(3, { reason: "Interrupted" })] }), {
        cloud: { trimsItself: false },
      }).events[0].reason,
    ).toBe("RemovalCancelled");
  });

  test("lets the machine go only once it is drained and empty", () => {
    const before = ledger(2, { removals: [removal(1, { reason: "Interrupted" })] });
    const stepWith = (drained, pods) =>
      decided(before, { nodes: [node(1, { notice: "Rebalance", drained }), node(2), node(3)], pods }).ledger
        .removals[0].state;
    expect([stepWith(false), stepWith(true, { [idOf(1)]: [pod()] }), stepWith(true)]).toEqual([
      "Draining",
      "Draining",
      "Drained",
    ]);
  });
});

describe("surplus", () => {
  const victims = (before, more) => decided(before, more).ledger.removals.map(({ id }) => id);

  test("empty nodes go together, and busy ones one at a time", () => {
    const pods = { [idOf(1)]: [pod()], [idOf(2)]: [pod(), pod()] };
    expect(victims(ledger(4), { spec: { replicas: 0 }, count: 4, pods })).toEqual([
      idOf(3),
      idOf(4),
      idOf(1),
    ]);
  });

  test("a machine that AWS launched to rebalance its zones is none", () => {
    expect(victims(ledger(2))).toEqual([]);
  });

  test("under protection the extra machine is ours to remove, and has no place to give up", () => {
    expect(decided(ledger(2), { cloud: { trimsItself: false } }).ledger.removals).toMatchObject([
      { surge: false },
    ]);
  });

  test("waits for a machine that is still joining, rather than drain a busy one", () => {
    const read = [machine(1), machine(2, { joinBy: NOW + 1 })];
    expect(victims(ledger(2), { spec: { replicas: 1 }, read, nodes: [node(1)] })).toEqual([]);
  });

  test("outdated machines go before empty new ones", () => {
    const read = serials(4).map((one) => machine(one, { outdated: one <= 2 }));
    const pods = { [idOf(1)]: [pod()], [idOf(2)]: [pod()] };
    expect(victims(ledger(4), { spec: { replicas: 2 }, count: 4, read, pods })).toEqual([idOf(1)]);
  });

  test("a busy node goes in place of an empty one, where AWS would otherwise replace one to even out its zones", () => {
    const read = serials(4).map((one) => machine(one, { zone: one <= 2 ? "a" : "b" }));
    const more = { spec: { replicas: 2 }, count: 4, read, pods: { [idOf(1)]: [pod()], [idOf(2)]: [pod()] } };
    const under = (rebalancesZones) =>
      victims(ledger(4), { ...more, cloud: { zones: ["a", "b"], rebalancesZones } });
    expect([under(true), under(false)]).toEqual([
      [idOf(3), idOf(1)],
      [idOf(3), idOf(4)],
    ]);
  });

  test("no working node goes in place of one that has failed", () => {
    const nodes = [node(1, { ready: false }), node(2), node(3)];
    expect(victims(ledger(3), { spec: { replicas: 2 }, nodes })).toEqual([]);
  });

  test("a pod that must not be evicted keeps its node, and the reason is given", () => {
    const annotations = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" };
    const pods = { [idOf(1)]: [pod({ annotations })] };
    const { ledger: after, blocked } = decided(ledger(1), { spec: { replicas: 0 }, count: 1, pods });
    expect([after.removals, blocked.Surplus]).toEqual([[], expect.stringContaining("default/web")]);
  });
});

test("growth takes back a removal until the cloud may have been told of it", () => {
  const left = (fields) => decided(ledger(3, { removals: [removal(3, fields)] })).ledger.removals.length;
  expect([
    left({ state: "Drained" }),
    left({ state: "Terminating" }),
    left({ state: "Unconfirmed" }),
  ]).toEqual([0, 1, 1]);
});

test("a drained node is drained again if a pod comes or its cordon goes, but not for a pod that only a finalizer keeps", () => {
  const cordoned = { ...node(3), spec: { ...node(3).spec, unschedulable: true } };
  const stepWith = (third, pods) =>
    decided(ledger(2, { removals: [removal(3, { state: "Drained" })] }), {
      nodes: [node(1), node(2), third],
      pods: { [idOf(3)]: pods },
    }).ledger.removals[0].state;
  const spent = pod({ deletionTimestamp: "2026-01-01T11:50:00Z" });
  expect([stepWith(cordoned, [pod()]), stepWith(node(3), []), stepWith(cordoned, [spent])]).toEqual([
    "Draining",
    "Draining",
    "Drained",
  ]);
});

describe("failures", () => {
  test("an autoscaled group gives up the machines that cannot launch; a fixed one does not", () => {
    expect(decided(ledger(5), { failure: STOCK_OUT }).ledger.target).toBe(3);
    expect(decided(ledger(5), { failure: STOCK_OUT, spec: { replicas: 5 } }).ledger.target).toBe(5);
  });

  test("the back-off doubles each round, and a new template ends it", () => {
    const first = decided(ledger(5), { failure: STOCK_OUT }).ledger;
    expect(decided(first, { failure: STOCK_OUT }).ledger.backoff).toEqual(first.backoff);
    const { backoff } = decided(first, { failure: STOCK_OUT, now: NOW + MINUTE }).ledger;
    expect(backoff.until - backoff.at).toBe(2 * MINUTE);
    expect(decided(first, { cloud: { shapeKey: "v2" } }).ledger.backoff).toBeUndefined();
  });

  test("three rounds of machines that never join stop the launches for good", () => {
    let current = ledger(1);
    const heldAfterADay = [1, 2, 3].map((round) => {
      const now = NOW + round * 20 * MINUTE;
      const read = [machine(round, { joinBy: now })];
      current = decided(current, { spec: { replicas: 1 }, read, nodes: [], now }).ledger;
      return activeBackoff(current, now + 1440 * MINUTE) !== undefined;
    });
    expect(heldAfterADay).toEqual([false, false, true]);
  });

  test("a node that turns Ready after its time-out is kept, and the target is restored", () => {
    const late = [machine(1), machine(2), machine(3, { joinBy: NOW })];
    const givenUp = decided(ledger(3), { read: late, nodes: [node(1), node(2)] }).ledger;
    expect([givenUp.target, givenUp.removals.length]).toEqual([2, 1]);
    expect(decided(givenUp).ledger).toMatchObject({ target: 3, removals: [] });
  });

  test("a machine that AWS launched ahead, and that never joins, costs no place", () => {
    const read = [machine(1), machine(2), machine(3, { joinBy: NOW })];
    expect(decided(ledger(2), { read, nodes: [node(1), node(2)] }).ledger).toMatchObject({
      target: 2,
      removals: [{ surge: false }],
    });
  });

  test("a removal on record is cancelled where the evidence for it is in doubt", () => {
    const before = ledger(1, {
      removals: [removal(1, { reason: "Failed", state: "Drained", surge: false })],
    });
    const read = [machine(1, { joinBy: NOW, doubt: "it may serve another cluster" })];
    expect(decided(before, { read, nodes: [] }).ledger.removals).toEqual([]);
  });

  test("a lost machine goes only when it has been silent long, and Kubernetes has given up its pods", () => {
    const removed = (forMs, pods) =>
      decided(ledger(3), {
        nodes: [node(1, { ready: false, forMs }), node(2), node(3)],
        pods: { [idOf(1)]: pods },
      }).ledger.removals.length;
    const evicted = pod({ deletionTimestamp: "2026-01-01T11:50:00Z" });
    expect([removed(MINUTE, []), removed(30 * MINUTE, [pod()]), removed(30 * MINUTE, [evicted])]).toEqual([
      0, 0, 1,
    ]);
  });

  test("none goes when most are silent at once", () => {
    const nodes = serials(5).map((one) => node(one, { ready: one === 1, forMs: 30 * MINUTE }));
    expect(decided(ledger(5), { count: 5, nodes }).ledger.removals).toEqual([]);
  });
});

describe("a roll of a group whose cloud picks the zone", () => {
  const zones = ["a", "b", "c"];
  const sizesOf = (read) => zones.map((zone) => read.filter((one) => one.zone === zone).length);

  /** Each launch is in the zone that `pick` takes from the emptiest. Gives the sizes of the zones at the end. */
  function roll(size, pick) {
    let read = serials(size).map((one) => machine(one, { zone: zones[(one - 1) % 3], outdated: true }));
    const step = (before, newcomers = []) =>
      decided(before, {
        spec: { replicas: size, renewal: {} },
        cloud: { zones, revision: "v2", rebalancesZones: true, size: { desired: size, min: 0, max: 99 } },
        read,
        nodes: read.map(({ id }) => node(Number(id.slice(2)))),
        newcomers,
        whyNoRoom() {},
        whyNotEvict() {},
        unreadyOn: () => [],
      });
    for (const serial of serials(size)) {
      const launching = step(ledger(size, { renewal: { proven: ["v2"] } })).ledger;
      const sizes = sizesOf(read);
      const zone = pick(
        zones.filter((_, index) => sizes[index] === Math.min(...sizes)),
        serial,
      );
      read = [...read, machine(size + serial, { zone })];
      const { ledger: draining, events } = step(launching, [idOf(size + serial)]);
      const [{ id }] = draining.removals;
      const changes = events.filter(({ message }) => message.includes("zones even"));
      expect(changes).toHaveLength(Number(id !== launching.removals[0].id));
      read = read.filter((one) => one.id !== id);
    }
    expect(read.filter(({ outdated }) => outdated)).toEqual([]);
    return sizesOf(read);
  }

  test.each([
    ["the first", (open) => open[0]],
    ["the last", (open) => open.at(-1)],
    ["any", (open, serial) => open[serial % open.length]],
  ])("ends even where it picks %s of the emptiest", (_, pick) => {
    const skews = serials(12)
      .map((size) => roll(size, pick))
      .map((sizes) => Math.max(...sizes) - Math.min(...sizes));
    expect(skews).toEqual(serials(12).map((size) => (size % 3 === 0 ? 0 : 1)));
  });

  test("turns to no node whose pods would have no room", () => {
    const read = [1, 2, 3, 4].map((one) => machine(one, { zone: zones[(one - 1) % 3], outdated: one < 4 }));
    const waiting = { reason: "Outdated", state: "Verifying", launchFirst: true, revision: "v2" };
    const before = ledger(3, { removals: [removal(1, { ...waiting, replacement: idOf(4) })] });
    const victimIf = (...bound) =>
      decided(before, {
        spec: { replicas: 3, renewal: {} },
        cloud: { zones, revision: "v2", rebalancesZones: true },
        count: 4,
        read,
        whyNoRoom: ({ zone }) => (bound.includes(zone) ? "its volume is in that zone" : undefined),
        whyNotEvict() {},
        unreadyOn: () => [],
      }).ledger.removals[0].id;
    expect([victimIf(), victimIf("b"), victimIf("b", "c")]).toEqual([2, 3, 1].map(idOf));
  });
});

describe("a replacement under way", () => {
  const RENEWING = { replicas: 1, renewal: {} };
  const cordoned = { ...node(1), spec: { ...node(1).spec, unschedulable: true } };
  const replacing = (state, fields) =>
    ledger(1, {
      removals: [
        removal(1, {
          reason: "Outdated",
          state,
          launchFirst: true,
          revision: "v2",
          replacement: idOf(2),
          ...fields,
        }),
      ],
    });
  /** Machine 1 is outdated, and `others` are new. */
  const step = (before, others, more) =>
    decided(before, {
      spec: RENEWING,
      read: [machine(1, { outdated: true }), ...others],
      nodes: [cordoned, node(2)],
      cloud: { revision: "v2" },
      unreadyOn: () => [],
      whyNotEvict() {},
      whyNoRoom() {},
      ...more,
    }).ledger;
  const later = { now: NOW + 60 * MINUTE };
  const starting = { ...later, unreadyOn: () => [{ pod: "default/web" }] };

  test("backs off where the cloud ends one new machine after another", () => {
    let current = replacing("Verifying");
    const reasons = [3, 4].map((serial) => {
      const next = [machine(serial, { joinBy: NOW + MINUTE })];
      current = step(step(current, next), next);
      return current.removals.map(({ reason }) => reason);
    });
    expect([reasons, Object.keys(current.spared)]).toEqual([[["Outdated"], ["RolledBack"]], [idOf(1)]]);
  });

  test("backs off where the canary goes during its soak", () => {
    expect(step(replacing("Soaking", { soakMs: MINUTE }), []).spared).toHaveProperty([idOf(1)]);
  });

  test.each(["Draining", "Soaking"])("launches nothing for a canary that is interrupted in %s", (state) => {
    const nodes = [cordoned, node(2, { notice: "SpotInterruption" })];
    const after = step(replacing(state, { soakMs: MINUTE }), [machine(2)], { nodes });
    expect([wantedSize(after), after.removals.map(({ reason }) => reason)]).toEqual([2, ["Interrupted"]]);
  });

  test("gives the pods time to start, however long the drain took", () => {
    const drains = [{ id: idOf(1), since: NOW }];
    const soaking = step(replacing("Draining"), [machine(2)], { ...later, drains });
    expect(step(soaking, [machine(2)], starting).renewal.halted).toBeUndefined();
  });

  test("is not given up for a pod that starts on it while it waits for its turn", () => {
    const waiting = step(replacing("Verifying"), [machine(2)], { whyNoRoom: () => "not yet" });
    expect(step(waiting, [machine(2)], starting).removals).toMatchObject([{ state: "Verifying" }]);
  });

  test("leaves a machine that it did not launch, if it is called off", () => {
    const others = [machine(2, { pinned: true })];
    const paired = step(replacing("Launching", { replacement: undefined }), others);
    const spec = { ...RENEWING, disruption: { paused: true } };
    expect([paired.removals[0].replacement, step(paired, others, { spec }).removals]).toEqual([idOf(2), []]);
  });
});

test("a group that cannot shrink to its target starts no replacement, as none would be launched", () => {
  const annotations = { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" };
  const { ledger: after, due } = decided(ledger(1), {
    spec: { replicas: 1, renewal: {} },
    read: serials(2).map((one) => machine(one, { outdated: true })),
    nodes: [node(1), node(2)].map((one) => ({ ...one, metadata: { ...one.metadata, annotations } })),
    cloud: { revision: "v2", size: { desired: 2, min: 0, max: 10 } },
  });
  expect([after.removals, due[0].state]).toEqual([[], "Blocked"]);
});

test("no working node goes in place of a bad canary that has to stay", () => {
  const renewal = { halted: { revision: "v2" }, bad: [idOf(2)] };
  const { ledger: after, blocked } = decided(ledger(1, { renewal }), {
    spec: { replicas: 1, renewal: {} },
    read: [machine(1, { outdated: true }), machine(2, { pinned: true })],
    cloud: { revision: "v2", size: { desired: 2, min: 0, max: 10 } },
  });
  expect([after.removals, blocked.Surplus]).toEqual([[], expect.stringContaining("node-2 stays")]);
});

describe("a replacement that has no room for the pods", () => {
  const RENEWING = { ...AUTO, renewal: {} };
  const read = serials(3).map((one) => machine(one, { outdated: one === 1 }));
  const homeless = pod();
  const verifying = (target, fields) =>
    ledger(target, {
      removals: [
        removal(1, {
          reason: "Outdated",
          state: "Verifying",
          launchFirst: true,
          replacement: idOf(target + 1),
          healthySince: NOW - 2 * MINUTE,
          usable: true,
          ...fields,
        }),
      ],
    });
  const step = (before, count, room, more) =>
    decided(before, {
      spec: RENEWING,
      count,
      read: read.slice(0, count),
      cloud: { revision: "v2" },
      unreadyOn: () => [],
      whyNotEvict() {},
      whyNoRoom: () => "no room",
      roomAfter: () => room,
      ...more,
    });
  const fateOf = ({ ledger: { target, removals } }) => [
    target,
    ...removals.map(({ id, reason, state }) => `${Number(id.slice(2))} ${reason} ${state}`),
  ];
  const second = verifying(2, { earlier: [idOf(2)], lacking: 2 });

  test("is kept, and joined by another, for as long as each helps", () => {
    expect(fateOf(step(verifying(1), 2, { machines: 2 }))).toEqual([2, "1 Outdated Launching"]);
    expect(fateOf(step(second, 3, { machines: 1 }))).toEqual([3, "1 Outdated Launching"]);
    expect(fateOf(step(second, 3, { machines: 2 }))).toEqual([
      1,
      "2 RolledBack Draining",
      "3 RolledBack Draining",
    ]);
  });

  test.each([
    ["a fixed size", { spec: { replicas: 1, renewal: {} } }],
    ["our maximum", { spec: { autoscaling: { maxSize: 1 }, renewal: {} } }],
    ["the cloud's", { cloud: { revision: "v2", size: { desired: 2, min: 0, max: 2 } } }],
    ["a pod that fits no new machine", { roomAfter: () => ({ machines: 1, homeless }) }],
  ])("goes again, though pods have come to it, under %s", (_, more) => {
    const pods = { [idOf(2)]: [pod()] };
    expect(fateOf(step(verifying(1), 2, { machines: 1 }, { ...more, pods }))).toEqual([
      1,
      "2 RolledBack Draining",
    ]);
  });

  test("stays where a budget would stop its own drain, and no old node goes in its place", () => {
    const pods = { [idOf(1)]: [pod()], [idOf(2)]: [pod()] };
    const whyNotDrain = ({ id }) => (id === idOf(2) ? "its budget is spent" : undefined);
    const cloud = { revision: "v2", size: { desired: 2, min: 0, max: 10 } };
    const undone = step(verifying(1), 2, { homeless }, { pods, whyNotDrain, cloud });
    const later = step(undone.ledger, 2, { homeless }, { pods, whyNotDrain, cloud, now: NOW + 99 * MINUTE });
    expect([fateOf(undone), fateOf(later), later.due[0].state]).toEqual([[1], [1], "Blocked"]);
  });

  test("is not said to be another node's replacement while it goes", () => {
    const before = ledger(1, {
      removals: [removal(2, { reason: "RolledBack" })],
      lackedRoom: { id: idOf(1), basis: `${group(RENEWING).metadata.generation}/v1` },
    });
    expect([{}, { homeless }].map((room) => step(before, 2, room).due[0])).toMatchObject([
      { state: "Renewing", waitsFor: expect.stringContaining("rolled back") },
      { state: "Blocked" },
    ]);
  });

  test.each([
    ["raise spec.autoscaling.maxSize, or", {}],
    ["raise spec.replicas", { spec: { replicas: 1, renewal: {} } }],
    ["raise the cloud group's maximum", { cloud: { revision: "v2", size: { desired: 2, min: 0, max: 3 } } }],
    ["change it or the template", { roomAfter: () => ({ homeless, unfit: true }) }],
  ])("waits with the advice to %s", (advice, more) => {
    const { removals } = step(verifying(1, { healthySince: NOW }), 2, { homeless }, more).ledger;
    expect(removals[0].whyNoRoom).toContain(advice);
  });

  test("costs no working machine if the next one cannot launch", () => {
    const launching = step(verifying(1), 2, { machines: 1 }).ledger;
    const failed = step(launching, 2, undefined, { failure: STOCK_OUT }).ledger;
    expect(fateOf(step(failed, 2))).toEqual([1, "2 RolledBack Draining"]);
  });

  test("is not launched again until the pods would fit, or the template changes", () => {
    const { ledger: undone } = step(verifying(1), 2, { machines: 1, homeless });
    const later = (room, more) =>
      step({ ...undone, removals: [] }, 1, room, { now: NOW + 9999 * MINUTE, ...more }).due[0]?.state;
    const changed = { cloud: { revision: "v3", shapeKey: "v3" } };
    expect([later({ homeless }), later({}), later({ homeless }, changed)]).toEqual([
      "Blocked",
      undefined,
      undefined,
    ]);
  });

  test("is not launched at all where pending pods would take it", () => {
    const waitsFor = (contested) =>
      step(ledger(1), 1, { homeless, contested }, { hasPendingPods: () => true }).due[0]?.waitsFor;
    expect([waitsFor(true), waitsFor(false)]).toEqual([expect.stringContaining("pending pods"), undefined]);
  });
});

describe("a consolidation whose pods no longer find room", () => {
  /** What becomes of node 1, which has its turn, after this long without room. */
  function fateOf(nodes, forMs) {
    const consolidation = { id: "c", nodes, launch: [], begun: true, turn: true };
    const waiting = {
      reason: "Consolidated",
      state: "Verifying",
      lowersTarget: true,
      healthySince: NOW - forMs,
    };
    const { removals, spared } = decided(
      ledger(2, { removals: [removal(1, { ...waiting, consolidation })] }),
      {
        spec: { autoscaling: { maxSize: 5, consolidation: "Replace" } },
        whyNoRoom: () => "pod default/web would no longer find room",
      },
    ).ledger;
    return removals[0]?.state ?? (spared ? "backs off" : "stays");
  }

  test("waits for late labels before its first drain, and then backs off", () => {
    expect([MINUTE, 2 * MINUTE].map((ms) => fateOf(["node-1", "node-2"], ms))).toEqual([
      "Verifying",
      "backs off",
    ]);
  });

  test("midway, soon gives up just that node", () => {
    expect([0, 5000].map((ms) => fateOf(["gone", "node-1"], ms))).toEqual(["Verifying", "stays"]);
  });
});
