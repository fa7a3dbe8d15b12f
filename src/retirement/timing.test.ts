import { expect, test } from "vitest";
import { ANNOTATIONS } from "../api/marks.ts";
import { deletionTime, evictionTime } from "./timing.ts";

const spot = { reason: "SpotInterruption", forced: true, since: 0, deadline: 120_000 };
const lifecycle = { reason: "Lifecycle", forced: true, since: 0 };
const rebalance = { reason: "Rebalance", forced: false, since: 0 };

test.for([
  { name: "its grace and the margin before the deadline", notices: [spot], at: 85_000 },
  { name: "with at most half the notice for its grace", notices: [spot], grace: 600, at: 55_000 },
  { name: "by the earliest deadline", notices: [spot, { ...spot, deadline: 30_000 }], at: 10_000 },
  { name: "never without a stated time", notices: [lifecycle], at: Infinity },
  { name: "never for a voluntary drain", notices: [{ ...rebalance, deadline: 1 }], at: Infinity },
])("a blocked pod is deleted $name", ({ notices, grace = 30, at }) => {
  expect(deletionTime(notices, grace)).toBe(at);
});

const promised = (ms) => ({ state: "promised", until: new Date(ms).toISOString() });

test.for([
  { name: "at once with no controller", at: 0 },
  { name: "after the time for an answer to an offer", replacement: { state: "offered" }, at: 2000 },
  { name: "when a promise runs out", replacement: promised(20_000), at: 20_000 },
  { name: "in time for the deadline", replacement: promised(500_000), at: 85_000 },
  { name: "at once on an unreadable promise", replacement: { state: "promised", until: "soon" }, at: 0 },
  { name: "at once for a lifecycle state", notices: [spot, lifecycle], replacement: promised(20_000), at: 0 },
  { name: "after the load balancers' delay", delayMs: 15_000, at: 15_000 },
  { name: "before that delay if the deadline calls", delayMs: 300_000, at: 85_000 },
])("evictions start $name", ({ notices = [spot], replacement, delayMs = 0, at }) => {
  const annotations = replacement && { [ANNOTATIONS.replacement]: JSON.stringify({ v: 1, ...replacement }) };
  expect(evictionTime({ metadata: { annotations } }, notices, { delayMs, graceSeconds: 30 })).toBe(at);
});
