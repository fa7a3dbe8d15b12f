import { expect, test } from "vitest";
import { planScaleUp } from "../../planner/scale-up.ts";
import { groupOf, TYPES } from "../../planner/testing/cost-workload.ts";
import { NOW, pods, snapshot } from "../../planner/testing/objects.ts";
import { Batch } from "./batch.ts";

/** The times at which growth goes ahead, with a plan every 500 ms and a new pod before each of the first `count`. */
function grewAt(groups, count) {
  const batch = new Batch();
  return Array.from({ length: count + 2 }, (_, step) => step * 500).filter((ms, step) => {
    const given = snapshot({ groups, now: NOW + ms, pods: pods(Math.min(step + 1, count)) });
    return batch.waitsUntil(given, planScaleUp(given)) === undefined;
  });
}

const [small, large] = TYPES.map((type) => groupOf(type));

test("the first pods wait a moment or a second in all, and the rest of a burst for a quiet second or ten in all", () => {
  expect(grewAt([small, large], 1)).toEqual([500, 1000]);
  expect(grewAt([small, large], 25)).toEqual([1000, 11_000, 13_000]);
});

test("nothing waits where there is no choice of size, or a warm machine", () => {
  expect(grewAt([small], 2)).toEqual([0, 500, 1000, 1500]);
  expect(grewAt([{ ...small, warm: 1 }, large], 2)).toEqual([0, 500, 1000, 1500]);
});
