import { expect, test } from "vitest";
import { HELD_TAG, heldOn, heldTagsFor } from "./held-tags.ts";

const groupWith = (tags) => ({ Tags: [...tags].map(([Key, Value]) => ({ Key, Value })) });

test("the longest record fits AWS's tags, and reads back whole", () => {
  const at = 1_800_000_000_000;
  const others = Array.from({ length: 30 }, (_, index) => `i-${String(index).padStart(17, "0")}`);
  const held = { at, hooks: true, pool: true, protection: { newInstances: false, others, since: at } };
  const by = { cluster: "c".repeat(100), group: "g".repeat(63) };
  const tags = heldTagsFor(held, by);
  expect(Math.max(...[...tags.values()].map(({ length }) => length))).toBeLessThanOrEqual(256);
  expect(heldOn(groupWith(tags))).toEqual({ held, by });
});

test.each(["", "true", "at= hooks", "at=soon protection=ours"])("%j is no record", (value) => {
  expect(heldOn(groupWith([[HELD_TAG, value]]))).toBeUndefined();
});
