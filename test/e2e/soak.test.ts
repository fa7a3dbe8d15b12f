import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, SAFEGUARDS } from "../soak/safeguards.ts";
import { scriptOf, VARIANTS } from "../soak/script.ts";
import { soak } from "../soak/soak.ts";

const SEEDS = [1, 6, 8, 10, 11, 12];

test("a few random histories with faults keep every invariant", { timeout: 600_000 }, async () => {
  const verdicts = await soak({ seeds: SEEDS, together: SEEDS.length });
  const failures = verdicts.filter(({ breaches }) => breaches.length > 0);
  expect(failures.map(({ seed, breaches, report }) => [seed, ...breaches, report].join("\n"))).toEqual([]);
  expect(verdicts.flatMap(({ happened }) => happened)).toEqual(
    expect.arrayContaining(["load", "staleListing"]),
  );
});

test.for(VARIANTS)("some of those histories are of the variant %s, and some are not", (variant) => {
  expect(new Set(SEEDS.map((seed) => scriptOf(seed)[variant]))).toEqual(new Set([true, false]));
});

test("each safeguard that the soak can remove is still where it looks for it", () => {
  const edits = Object.values(SAFEGUARDS).flatMap((safeguard) => safeguard.edits);
  expect(edits.filter(([file, find]) => !readFileSync(join(ROOT, file), "utf8").includes(find))).toEqual([]);
});
