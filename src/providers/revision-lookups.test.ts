import { expect, test } from "vitest";
import { RevisionLookups } from "./revision-lookups.ts";

test("an answer is kept, but never condemns a machine that is newer than it is", async () => {
  let [now, reads, current] = [0, 0, "v1"];
  const lookups = new RevisionLookups({ now: () => now });
  const judge = async (machines) => {
    const ids = Object.keys(machines);
    const { answer, outdated } = await lookups.judge("group", {
      ids,
      read: async () => ++reads && current,
      outdatedBy: (version) => ids.filter((id) => machines[id] !== version),
    });
    return [answer, [...outdated], reads];
  };
  expect(await judge({ a: "v1" })).toEqual(["v1", [], 1]);
  current = "v2";
  expect(await judge({ a: "v1", b: "v1" })).toEqual(["v1", [], 1]);
  expect(await judge({ a: "v1", c: "v2" })).toEqual(["v2", ["a"], 2]);
  expect(await judge({ a: "v1", c: "v2" })).toEqual(["v2", ["a"], 2]);
  [now, current] = [60_000, "v1"];
  expect(await judge({ a: "v1", c: "v2" })).toEqual(["v1", ["c"], 3]);
});
