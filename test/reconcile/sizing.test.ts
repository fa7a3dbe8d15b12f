import { expect, test } from "vitest";
import { MINUTE } from "../../src/runtime/time.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();

test("grows for pods, and shrinks only after scaleDownAfter", async () => {
  const group = world.group("plain");
  await group.create({ size: 1 }, { autoscaling: { minSize: 1, maxSize: 5 } });
  await group.run(3);
  await group.settled(3);
  await group.run(1);
  await world.runFor(8 * MINUTE);
  expect(group.inService()).toHaveLength(3);
  await group.settled(1, 0, { every: MINUTE / 4 });
});
