import { expect, test } from "vitest";
import { windowState } from "./windows.ts";

const NEW_YORK = "America/New_York";
const stateAt = (time, start, end, timeZone = NEW_YORK) =>
  windowState({ start, end, timeZone }, Date.parse(time), "windows[0]");

test.each([
  ["the minute before it opens", "2026-01-05T08:59:59-05:00", false],
  ["the moment that it opens", "2026-01-05T09:00:00-05:00", true],
  ["the moment that it closes", "2026-01-05T16:00:00-05:00", false],
  ["the same hour in summer", "2026-07-06T09:00:00-04:00", true],
  ["an hour earlier in summer", "2026-07-06T08:00:00-04:00", false],
  ["a Friday", "2026-01-09T10:00:00-05:00", false],
])("office hours: %s", (_, time, open) => {
  expect(stateAt(time, "0 9 * * 1-4", "0 16 * * 1-4").open).toBe(open);
});

test.each([
  [
    "a start in the skipped hour opens when the clocks jump",
    "30 2 * * *",
    "0 4 * * *",
    "2026-03-08T03:00:00-04:00",
    true,
  ],
  ["and not before", "30 2 * * *", "0 4 * * *", "2026-03-08T01:59:00-05:00", false],
  [
    "a window inside the skipped hour does not open for a day",
    "15 2 * * *",
    "45 2 * * *",
    "2026-03-08T12:00:00-04:00",
    false,
  ],
  ["an end in the skipped hour still closes", "0 22 * * *", "30 2 * * *", "2026-03-08T03:00:00-04:00", false],
  [
    "a window that has closed stays closed in the repeated hour",
    "0 22 * * *",
    "30 1 * * *",
    "2026-11-01T01:10:00-05:00",
    false,
  ],
  ["one that has opened stays open in it", "30 1 * * *", "0 3 * * *", "2026-11-01T01:10:00-05:00", true],
  [
    "several starts before one end keep it open",
    "0 9 * * 1-5",
    "0 17 * * 5",
    "2026-01-06T08:00:00-05:00",
    true,
  ],
  [
    "several ends after one start keep it closed",
    "0 9 * * 1",
    "0 17 * * *",
    "2026-01-06T10:00:00-05:00",
    false,
  ],
])("%s", (...[, start, end, time, open]) => {
  expect(stateAt(time, start, end).open).toBe(open);
});

test("it says when it opens next, on the zone's own clocks", () => {
  expect(stateAt("2026-01-09T10:00:00Z", "0 9 * * 1-4", "0 16 * * 1-4", "Europe/Berlin").changesAt).toBe(
    "2026-01-12 09:00 Europe/Berlin",
  );
});

test.each([
  ["0 0 30 2 *", "0 1 * * *", NEW_YORK, /^windows\[0\]\.start "0 0 30 2 \*"/],
  ["0 0 * * *", "0 22-2 * * *", NEW_YORK, /^windows\[0\]\.end/],
  ["0 0 * * *", "0 1 * * *", "Mars/Olympus", /^windows\[0\]\.timeZone "Mars\/Olympus".*Europe\/Berlin/],
])("an error names the field: %s to %s in %s", (start, end, zone, message) => {
  expect(() => stateAt("2026-01-01T00:00:00Z", start, end, zone)).toThrow(message);
});
