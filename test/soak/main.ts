// `npm run soak -- --runs N`: seeded random histories with faults, held to the invariants in docs/safety.md.
import { rmSync } from "node:fs";
import { join } from "node:path";
import "../support/scrub-environment.ts";
import { defineCommand, runCommand } from "../../src/cli/command.ts";
import { choice, integer } from "../../src/cli/settings.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { buildWithout, SAFEGUARDS } from "./safeguards.ts";
import { seedsFrom, VARIANTS } from "./script.ts";
import { soak, type Verdict } from "./soak.ts";

const print = (line: string) => process.stdout.write(`${line}\n`);

function printVerdict({ seed, breaches, report }: Verdict) {
  if (breaches.length === 0) return print(`seed ${seed} passed`);
  print(`seed ${seed} FAILED; run it alone with: npm run soak -- --seed ${seed} --runs 1`);
  print([...breaches, report].join("\n").replace(/^/gm, "    "));
}

function printTotals(verdicts: Verdict[]) {
  const counts = new Map<string, number>();
  for (const step of verdicts.flatMap(({ happened }) => happened).sort())
    counts.set(step, (counts.get(step) ?? 0) + 1);
  print(`Steps that took effect: ${[...counts].map(([step, count]) => `${step} ${count}`).join(", ")}.`);
  const crossed = verdicts.filter((verdict) => verdict.crossed).length;
  print(
    `In ${crossed} histories a call crossed someone else's change of size, so invariant 1 was not held to them.`,
  );
  const failed = verdicts.filter(({ breaches }) => breaches.length > 0).length;
  print(`${verdicts.length - failed} passed, ${failed} failed`);
  return failed;
}

const command = defineCommand({
  usage: "soak",
  description: "Run seeded random histories with faults",
  settings: {
    runs: integer("How many histories", 30, { min: 1 }),
    seed: integer("The first history's seed; the others follow it", 1, { min: 0 }),
    together: integer("How many run side by side", 15, { min: 1 }),
    only: choice("Skip the seeds that are not of this variant", VARIANTS, undefined),
    without: choice("Remove this safeguard, to see the checker fail", Object.keys(SAFEGUARDS), undefined),
  },
  async run({ runs, seed, together, only, without }) {
    const folder = without && buildWithout(without);
    try {
      const seeds = seedsFrom(seed, runs, only);
      const program = folder && join(folder, "dist/nodetide.js");
      return printTotals(await soak({ seeds, together, program, onVerdict: printVerdict })) > 0 ? 1 : 0;
    } finally {
      if (folder) rmSync(folder, { recursive: true });
    }
  },
});

const code = await runCommand(command, process.argv.slice(2), { prefix: "npm run" }).catch((error) => {
  if (error.exitCode === undefined) process.stderr.write(`${messageOf(error)}\n`);
  return error.exitCode === 0 ? 0 : 2;
});
process.stdout.write("", () => process.exit(code));
