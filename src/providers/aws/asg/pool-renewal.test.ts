import { expect, test } from "vitest";
import { MINUTE } from "../../../runtime/time.ts";
import { poolRenewalReconciler } from "./pool-renewal.ts";

const OLD = { state: "warm", outdated: true };
const stateOf = ({ cloud = {}, ledger = {}, renewal = { outdated: true }, machines = [OLD], now = 0 }) => ({
  group: { spec: { renewal } },
  cloud: { name: "g", asg: { WarmPoolConfiguration: {} }, ...cloud },
  status: { ledger },
  timings: { joinMs: 10 * MINUTE },
  machines,
  now,
});

test.each([
  ["are replaced", {}, true],
  ["stay while the roll is halted", { ledger: { renewal: { halted: {} } } }, false],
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
