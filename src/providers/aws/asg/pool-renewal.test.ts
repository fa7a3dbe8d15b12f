import { expect, test } from "vitest";
import { MINUTE } from "../../../runtime/time.ts";
import { poolRenewalReconciler, replaceMembers } from "./pool-renewal.ts";

const OLD = { state: "warm", outdated: true };
const stateOf = ({
  cloud = {},
  ledger = {},
  renewal = { outdated: true },
  machines = [OLD],
  due = [],
  now = 0,
}) => ({
  group: { spec: { renewal } },
  cloud: { name: "g", revision: "v2", asg: { WarmPoolConfiguration: {} }, ...cloud },
  status: { ledger, due },
  timings: { joinMs: 10 * MINUTE },
  machines,
  now,
});

test.each([
  ["are replaced", {}, true],
  ["stay while the roll is halted", { ledger: { renewal: { halted: {} } } }, false],
  ["stay while no canary can start", { due: [{ state: "OutsideWindow" }, { state: "Blocked" }] }, false],
  ["make way for a canary", { due: [{ state: "Blocked" }, { state: "Renewing" }] }, true],
  [
    "are replaced at any time by a proven version",
    { due: [{ state: "OutsideWindow" }], ledger: { renewal: { proven: ["v2"] } } },
    true,
  ],
  ["stay where EKS owns the version", { cloud: { versionOwner: "EKS" } }, false],
  ["stay without renewal.outdated", { renewal: { outdated: false } }, false],
])("outdated members %s", (_, fields, replaces) => {
  expect("calls" in poolRenewalReconciler({}).plan(stateOf(fields))).toBe(replaces);
});

test("they wait for new members to warm, but not for ever", () => {
  const { plan } = poolRenewalReconciler({});
  const machines = [OLD, { state: "warming" }];
  const replacesAt = (minutes) => "calls" in plan(stateOf({ machines, now: minutes * MINUTE }));
  expect([0, 9, 10, 11].map(replacesAt)).toEqual([false, false, true, false]);
});

test("spec.disruption.paused keeps them, with no call", async () => {
  const state = {
    ...stateOf({ cloud: { size: { desired: 0 } } }),
    group: { spec: { disruption: { paused: true } } },
  };
  expect(await replaceMembers({}, state, () => true)).toEqual({});
});
