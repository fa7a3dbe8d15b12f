import { expect, test } from "vitest";
import { ANNOTATIONS } from "../api/marks.ts";
import { adoptionTime, deletionTime, evictionTime, taintTime } from "./timing.ts";

const spot = { reason: "SpotInterruption", forced: true, since: 0, deadline: 120_000 };
const lifecycle = { reason: "Lifecycle", forced: true, since: 0 };
const preemption = { ...spot, reason: "Preemption", deadline: 30_000 };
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
  {
    name: "at once when the notice is too short for a replacement",
    notices: [{ ...spot, deadline: 45_000 }],
    replacement: promised(20_000),
    at: 0,
  },
  {
    name: "at once on a VM that is shutting down",
    notices: [preemption],
    replacement: { state: "offered" },
    delayMs: 5000,
    at: 0,
  },
  {
    name: "after a promise, on a VM with the longer notice",
    notices: [{ ...preemption, deadline: 120_000 }],
    replacement: promised(20_000),
    at: 20_000,
  },
  { name: "after the load balancers' delay", delayMs: 15_000, at: 15_000 },
  { name: "before that delay if the deadline calls", delayMs: 300_000, at: 85_000 },
])("evictions start $name", ({ notices = [spot], replacement, delayMs = 0, at }) => {
  const annotations = replacement && { [ANNOTATIONS.replacement]: JSON.stringify({ v: 1, ...replacement }) };
  expect(evictionTime({ metadata: { annotations } }, notices, { delayMs, graceSeconds: 30 })).toBe(at);
});

const iso = (ms) => new Date(ms).toISOString();
const WEEK = 7 * 86_400_000;

test.for([
  { name: "with half the notice left", notice: spot, at: 55_000 },
  { name: "ten minutes before a distant deadline", notice: { ...spot, deadline: WEEK }, at: WEEK - 605_000 },
  { name: "after three missed checks of a short notice", notice: preemption, at: 3000 },
  { name: "after the time for a failover, with no deadline", notice: lifecycle, at: 25_000 },
  {
    name: "when the controller's lease runs out",
    notice: spot,
    recorded: { adoptedUntil: iso(90_000) },
    at: 90_000,
  },
  {
    name: "no sooner for a controller that died early",
    notice: spot,
    recorded: { adoptedUntil: iso(16_000) },
    at: 55_000,
  },
  {
    name: "a failover after its last renewal",
    notice: lifecycle,
    recorded: { adoptedUntil: iso(315_000) },
    at: 325_000,
  },
  { name: "never once the node is drained", notice: spot, recorded: { drained: true }, at: Infinity },
  { name: "never on a machine that may stay", notice: { ...rebalance, deadline: 1 }, at: Infinity },
])("an agent that only marks sets its taint $name", ({ notice, recorded = {}, at }) => {
  expect(taintTime(notice, recorded)).toBe(at);
});

test.for([
  { name: "at once from an agent that only marks", recorded: {}, at: 0 },
  {
    name: "when the agent's lease runs out",
    recorded: { attendedUntil: iso(60_000), surveyed: true },
    at: 60_000,
  },
  {
    name: "soon from a live agent that cannot list pods",
    recorded: { attendedUntil: iso(60_000) },
    at: 15_000,
  },
])("the controller takes a drain over $name", ({ recorded, at }) => {
  expect(adoptionTime(spot, recorded)).toBe(at);
});
