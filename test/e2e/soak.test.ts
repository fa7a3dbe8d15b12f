import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LOGS, ROOT, SAFEGUARDS } from "../soak/safeguards.ts";
import { soak } from "../soak/soak.ts";

const SEEDS = [2, 3, 5, 6];

test("a few random histories with faults keep every invariant", { timeout: 600_000 }, async () => {
  const { verdicts, faults } = (await soak({ seeds: SEEDS, together: SEEDS.length, logs: LOGS }).next())
    .value;
  expect(verdicts.flatMap(({ log }) => (log ? readFileSync(log, "utf8") : []))).toEqual([]);
  expect(verdicts.flatMap(({ happened }) => happened)).toContain("load");
  expect(faults).not.toEqual([]);
});

test("each safeguard that the soak can remove is still where it looks for it", () => {
  const edits = Object.values(SAFEGUARDS).flatMap((safeguard) => safeguard.edits);
  expect(edits.filter(([file, find]) => !readFileSync(join(ROOT, file), "utf8").includes(find))).toEqual([]);
});
