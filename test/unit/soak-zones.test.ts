import { expect, test } from "vitest";
import { wouldRebalance } from "../soak/zones.ts";

test.each([
  ["aabc", "b", true],
  ["aabc", "a", false],
  ["aabbc", "a", false],
  ["aabbc", "c", true],
  ["abc", "a", false],
  ["aa", "a", false],
])("with machines in %s, taking one from %s makes AWS rebalance: %s", (zones, zone, expected) => {
  expect(wouldRebalance([...zones], zone)).toBe(expected);
});
