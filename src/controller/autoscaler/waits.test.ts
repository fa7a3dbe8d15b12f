import { expect, test } from "vitest";
import { NOW, pods, snapshot } from "../../planner/testing/objects.ts";
import { Waits } from "./waits.ts";

const at = (seconds, count) => snapshot({ now: NOW + seconds * 1000, pods: pods(count) });

test("a search waits for the load to rest, and that time counts towards each node's own wait", () => {
  const waits = new Waits();
  expect([at(0, 100), at(5, 60), at(12, 61), at(13, 61)].map((one) => waits.restsAt(one))).toEqual([
    NOW + 8000,
    NOW + 13_000,
    NOW + 13_000,
    undefined,
  ]);
  waits.note(new Map([["a", 0.1]]));
  expect(waits.since("a")).toBe(NOW + 5000);
});

test("a load that never rests delays it by two minutes", () => {
  const waits = new Waits();
  const times = Array.from({ length: 30 }, (_, step) => step * 5);
  expect(times.find((seconds) => !waits.restsAt(at(seconds, 10 + (seconds % 2))))).toBe(120);
});

test("a node's wait begins again when it has become much emptier", () => {
  const waits = new Waits();
  const sinceAfter = (seconds, waste) => {
    waits.restsAt(at(seconds, 1));
    waits.note(new Map([["a", waste]]));
    return (waits.since("a") - NOW) / 1000;
  };
  waits.restsAt(at(0, 1));
  expect([sinceAfter(8, 0.1), sinceAfter(60, 0.25), sinceAfter(90, 0.4)]).toEqual([0, 0, 90]);
});
