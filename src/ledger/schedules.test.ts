import { expect, test } from "vitest";
import { nodeGroupSpec } from "../api/node-group-spec.ts";
import { describeRaised, scheduledAt } from "./schedules.ts";

const day = { start: "30 7 * * 1-5", end: "0 19 * * 1-5", timeZone: "America/New_York" };
const noon = { start: "0 12 * * *", end: "0 13 * * *", timeZone: "America/New_York" };
const at = (time: string, schedules: object[]) =>
  scheduledAt(nodeGroupSpec.parse({ autoscaling: { minSize: 2, maxSize: 12, schedules } }), Date.parse(time));

test.each([
  ["before the start", "2026-03-06T12:29:59Z", 2, 0],
  ["at the start", "2026-03-06T12:30:00Z", 10, 2],
  ["two at once, capped at maxSize", "2026-03-06T17:30:00Z", 12, 2],
  ["at the end", "2026-03-07T00:00:00Z", 2, 0],
  ["on a Saturday", "2026-03-07T15:00:00Z", 2, 0],
  ["an hour earlier in summer time", "2026-03-09T11:30:00Z", 10, 2],
])("%s", (_, time, minSize, spareNodes) => {
  const scheduled = at(time, [
    { ...day, minSize: 10, spareNodes: 2 },
    { ...noon, minSize: 50, spareNodes: 1 },
  ]);
  expect([scheduled.minSize.value, scheduled.spareNodes.value]).toEqual([minSize, spareNodes]);
});

test("a schedule lowers nothing, and is named only for what it raises", () => {
  expect(describeRaised(at("2026-03-06T15:00:00Z", [{ ...day, minSize: 1, spareNodes: 1 }]))).toEqual([
    "spareNodes 1 from schedules[0] until 2026-03-06 19:00 America/New_York",
  ]);
});

test("a bad schedule is named by its field, and the others hold", () => {
  const { minSize, errors } = at("2026-03-06T15:00:00Z", [
    { ...day, timeZone: "Mars/Olympus", minSize: 9 },
    { ...day, start: "0 0 31 2 *", minSize: 8 },
    { ...day, minSize: 5 },
  ]);
  expect(minSize.value).toBe(5);
  expect(errors).toEqual([
    expect.stringContaining("spec.autoscaling.schedules[0].timeZone"),
    expect.stringContaining("spec.autoscaling.schedules[1].start"),
  ]);
});
