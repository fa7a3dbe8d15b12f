import { expect, test } from "vitest";
import { backOffStranded, evictedWithoutRoom, forgetShrunk, inForce } from "./removal-backoff.ts";

const undoing = { why: "no room", now: 1000, generation: 1 };
const after = (packed, ledger = { version: 2, target: 1, removals: [] }) => ({
  ...ledger,
  moved: { web: { pods: 4, until: 9000, packed } },
});
const waitOf = (ledger) => inForce(ledger.sparedWorkloads, 1000).map(([, { until }]) => until - 1000);

test("a consolidation that strands a pod backs off only the second time, and a scale-down at once", () => {
  const once = backOffStranded(after(true), ["web"], undoing);
  expect(waitOf(once)).toEqual([]);
  expect(waitOf(backOffStranded(after(true, once), ["web"], undoing))).toEqual([600_000]);
  expect(waitOf(backOffStranded(after(undefined), ["web"], undoing))).toEqual([300_000]);
});

test("a workload that shrinks and grows again is not taken for one that a move left without room", () => {
  const blamed = (least) =>
    evictedWithoutRoom(
      forgetShrunk(after(), new Map([["web", least]])),
      new Set(["web"]),
      new Map([["web", 4]]),
    );
  expect([blamed(4), blamed(1)]).toEqual([["web"], []]);
});
