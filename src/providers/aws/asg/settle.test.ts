import { describe, expect, test } from "vitest";
import { takeInventory } from "../../../inventory/inventory.ts";
import { idOf, ledger, lookup, machine, NOW, node, removal } from "../../../inventory/testing/machines.ts";
import { inMachines } from "../../../ledger/units.ts";
import { accountFor, confirmCall, dropCall, openCall } from "./settle.ts";
import { parkable, raise, terminate, withoutUnfilledCapacity } from "./size-changes.ts";

const at = (ms = 0) => ({ now: NOW + ms, settleMs: 1000 });
const reading = (desired, serials) => ({
  size: { desired, min: 0, max: 10 },
  machines: serials.map((one) => machine(one)),
  rollingOut: false,
});
const stateOf = (current, read, min = 0) => ({
  ledger: current,
  machines: takeInventory(current.removals, read, lookup([node(1), node(2), node(3)]), NOW),
  size: { min, max: 10 },
  now: NOW,
});

const three = [1, 2, 3].map((one) => machine(one));
const drained = ledger(2, { removals: [removal(3, { state: "Drained" })], aws: { desired: 3 } });
const byId = { from: 3, to: 2, ids: [idOf(3)], byId: true, at: NOW };
const unanswered = openCall(drained, byId, at());
const nextChange = (current, min) => {
  const state = stateOf(current, three, min);
  return terminate(state, state.machines[2]);
};

test.for([
  { secondsLeft: 60, change: { from: 3, to: 2 } },
  { secondsLeft: 5, change: undefined },
  { secondsLeft: -60, change: undefined },
  { secondsLeft: -3600, change: { from: 3, to: 2 } },
])(
  "a decrement does not race AWS's replacement of a Spot machine: $secondsLeft s",
  ({ secondsLeft, change }) => {
    const state = stateOf(drained, three);
    const deadline = new Date(NOW + secondsLeft * 1000).toISOString();
    const noticed = node(3, { notice: "SpotInterruption", deadline });
    const { from, to } = terminate(state, { ...state.machines[2], node: noticed }) ?? {};
    expect(from && { from, to }).toEqual(change);
  },
);

test("a reading that shows an unanswered call's effect settles it", () => {
  expect(accountFor(unanswered, reading(2, [1, 2]), at())).toMatchObject({
    target: 2,
    aws: { desired: 2, call: undefined },
  });
});

test("after an unknown outcome it waits, and then never subtracts again", () => {
  expect(accountFor(unanswered, reading(3, [1, 2, 3]), at(999)).aws.call).toEqual(byId);
  expect(nextChange(accountFor(unanswered, reading(3, [1, 2, 3]), at(1000)))).toMatchObject({
    from: 3,
    to: 3,
  });
});

test("a refused retry still never subtracts again", () => {
  const unconfirmed = dropCall(unanswered, true);
  const refused = dropCall(openCall(unconfirmed, { ...byId, to: 3 }, at()), false);
  expect([nextChange(refused).to, nextChange(dropCall(unanswered, false)).to]).toEqual([3, 2]);
});

test("a reading from before our call is stale, not an outside edit", () => {
  const done = confirmCall(unanswered, at());
  expect(accountFor(done, reading(3, [1, 2, 3]), at(1))).toBeUndefined();
  expect(accountFor(done, reading(3, [1, 2]), at(1000))).toMatchObject({
    target: 3,
    aws: { outsideEdit: { from: 2, to: 3 } },
  });
});

test("a reading that shows a departed machine in service again is stale", () => {
  const seenToLeave = accountFor(confirmCall(unanswered, at()), reading(2, [1, 2]), at(1));
  expect(accountFor(seenToLeave, reading(2, [1, 2, 3]), at(2))).toBeUndefined();
});

test("a victim that AWS does not take in time is terminated without a second decrement", () => {
  const parking = confirmCall(openCall(drained, { ...byId, byId: false }, at()), at());
  expect(raise(stateOf({ ...parking, target: 5 }, three))).toBeUndefined();
  expect(nextChange(accountFor(parking, reading(2, [1, 2, 3]), at(10_000)))).toMatchObject({
    from: 2,
    to: 2,
  });
});

test("a termination subtracts only a place that we hold for the machine", () => {
  const notRaised = ledger(3, { removals: [removal(3, { reason: "Interrupted" })], aws: { desired: 3 } });
  expect([nextChange(drained).to, nextChange(notRaised).to, nextChange(drained, 3).to]).toEqual([2, 3, 3]);
});

test("an unanswered raise is repeated, and never to a lower number", () => {
  const asked = openCall(
    ledger(4, { aws: { desired: 3 } }),
    { from: 3, to: 6, ids: [], byId: false, at: NOW },
    at(),
  );
  expect(raise(stateOf(asked, three)).to).toBe(6);
});

test("the size is never lowered below the machines that there are", () => {
  expect(withoutUnfilledCapacity(stateOf(ledger(1, { aws: { desired: 5 } }), three))).toBe(3);
  expect(withoutUnfilledCapacity(stateOf(ledger(1, { aws: { desired: 3 } }), three))).toBeUndefined();
});

test.each([
  ["when the pool's target grows for it", { prepared: 3, minSize: 0 }, {}, 1],
  ["not when the pool is at its floor", { prepared: 2, minSize: 0 }, {}, 0],
  ["not from an old launch template", { prepared: 3, minSize: 0 }, { outdated: true }, 0],
])("a machine is parked %s", (_, pool, fields, count) => {
  const state = stateOf(drained, [machine(1), machine(2), machine(3, fields)]);
  expect(parkable(state, [state.machines[2]], pool)).toHaveLength(count);
});

test("a machine of a template that halted the roll is not parked", () => {
  const state = stateOf({ ...drained, renewal: { bad: [three[2].id] } }, three);
  expect(parkable(state, [state.machines[2]], { prepared: 3, minSize: 0 })).toEqual([]);
});

test("of two machines that go together, one is parked where the pool gains room for one", () => {
  const removals = [2, 3].map((one) => removal(one, { state: "Drained" }));
  const pooled = [4, 5].map((one) => machine(one, { state: "warm", cloudState: "Warmed:Stopped" }));
  const state = stateOf(ledger(1, { removals, aws: { desired: 3 } }), [...three, ...pooled]);
  expect(parkable(state, state.machines.slice(1, 3), { minSize: 2, prepared: 4 })).toHaveLength(1);
});

test("when EKS undoes a rise that our maximum cut short, no machine loses its place", () => {
  const cut = ledger(4, { aws: { desired: 5 } });
  expect(accountFor(cut, { ...reading(3, [1, 2, 3]), rollingOut: true }, at()).target).toBe(3);
});

describe("with weights", () => {
  const size = (desired) => ({ desired, min: 0, max: 40, weights: { least: 1, most: 4 } });
  const weighing = (...weights) => weights.map((weight, index) => machine(index + 1, { weight }));
  const read = (desired, ...weights) => ({
    size: size(desired),
    machines: weighing(...weights),
    rollingOut: false,
  });

  test("a group is taken over at its machines, and one more is asked for at the least weight", () => {
    expect(inMachines(size(4), weighing(2, 1, 1))).toEqual({ desired: 3, min: 0, max: 39 });
    const state = { ...stateOf(ledger(4, { aws: { desired: 4 } }), weighing(2, 1, 1)), size: size(4) };
    expect(raise(state).to).toBe(5);
  });

  test("one large machine in place of four small ones ends the wait for the other three", () => {
    expect(accountFor(ledger(5, { aws: { desired: 5, places: 5 } }), read(5, 1, 4), at()).target).toBe(2);
  });

  test("a ledger that counted units as machines is put right", () => {
    expect(accountFor(ledger(12, { aws: { desired: 12 } }), read(12, 4, 4, 4), at()).target).toBe(3);
  });
});
