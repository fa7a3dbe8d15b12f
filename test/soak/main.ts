// `npm run soak -- --runs N`: seeded random histories with faults, held to the invariants in docs/explanation/safety.md.
// Then seeded random pods and nodes, on which the planner must agree with kube-scheduler.
import { resolve } from "node:path";
import "../support/scrub-environment.ts";
import { defineCommand, runCommand } from "../../src/cli/command.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { choice, integer, text } from "../../src/runtime/settings.ts";
import { LOGS, lacks, runWithout, SAFEGUARDS } from "./safeguards.ts";
import { batches, describeDifference, differences } from "./scheduler/compare.ts";
import { scriptOf, seedsFrom, VARIANTS } from "./script.ts";
import { soak, type Wave } from "./soak.ts";

const print = (line: string) => process.stdout.write(`${line}\n`);

function printWave({ verdicts }: Wave) {
  const failed = verdicts.filter(({ log }) => log);
  print(`seeds ${verdicts[0].seed} to ${verdicts.at(-1).seed}: ${verdicts.length - failed.length} passed`);
  for (const { seed, breaches, log } of failed)
    print(`seed ${seed} FAILED: ${breaches[0]}\n    Its log, and how to replay it: ${log}`);
}

function tally(names: string[]) {
  const counts = new Map<string, number>();
  for (const name of names.sort()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].map(([name, count]) => `${name} ${count}`).join(", ");
}

function printTotals(waves: Wave[]) {
  const verdicts = waves.flatMap((wave) => wave.verdicts);
  print(`Groups: ${tally(verdicts.flatMap(({ seed }) => scriptOf(seed).groups.map(({ kind }) => kind)))}.`);
  print(`Steps that took effect: ${tally(verdicts.flatMap(({ happened }) => happened))}.`);
  print(`Faults, each on a whole wave: ${tally(waves.flatMap(({ faults }) => faults))}.`);
  const crossed = verdicts.filter((verdict) => verdict.crossed).length;
  print(
    `In ${crossed} histories a call crossed someone else's change of size, so invariant 1 was not held to them.`,
  );
  const failed = verdicts.filter(({ breaches }) => breaches.length > 0).length;
  print(`${verdicts.length - failed} passed, ${failed} failed`);
  return failed;
}

async function compareWithScheduler(first: number, count: number) {
  const totals = { pods: 0, fitting: 0, differing: 0 };
  for await (const batch of batches(first, count)) {
    const { seeds, answers } = batch;
    const found = differences(batch);
    totals.pods += answers.size;
    totals.fitting += [...answers.values()].filter((nodes) => nodes.length > 0).length;
    totals.differing += found.length;
    if (found.length === 0) continue;
    print(
      `scheduler cases FAILED; run them alone with: npm run soak -- --runs 0 --seed ${seeds[0]} --scheduler-cases ${seeds.length}`,
    );
    print(found.map(describeDifference).join("\n").replace(/^/gm, "    "));
  }
  print(
    `${count} scheduler cases: ${totals.pods} pods, of which ${totals.fitting} fit somewhere; the planner differed on ${totals.differing}.`,
  );
  return totals.differing;
}

async function runHistories({ runs, seed, together, only, without, logs }) {
  const flags = without && `--without ${without}`;
  const onFailure = (seed: number, log: string) => print(`seed ${seed} is failing: ${log}`);
  const waves: Wave[] = [];
  for await (const wave of soak({ seeds: seedsFrom(seed, runs, only), together, logs, flags, onFailure })) {
    printWave(wave);
    waves.push(wave);
  }
  return printTotals(waves);
}

const command = defineCommand({
  usage: "soak",
  description: "Run seeded random histories with faults",
  settings: {
    runs: integer("How many histories", 50, { min: 0 }),
    schedulerCases: integer(
      "How many cases the planner and kube-scheduler both get; by default 2000, or none if the histories are chosen",
      undefined,
      { min: 0 },
    ),
    seed: integer("The first history's seed; the others follow it", 1, { min: 0 }),
    together: integer("How many stepped histories run side by side", 48, { min: 1 }),
    only: choice("Skip the seeds that are not of this variant", VARIANTS, undefined),
    without: choice("Remove this safeguard, to see the checker fail", Object.keys(SAFEGUARDS), undefined),
    logs: text("The folder for the logs of failures", "FOLDER", LOGS),
  },
  async run(settings) {
    const { runs, seed, only, without, schedulerCases } = settings;
    if (without && !lacks(without))
      return runWithout(without, [...process.argv.slice(2), "--logs", resolve(settings.logs)]);
    const cases = schedulerCases ?? (only || without || runs === 1 ? 0 : 2000);
    const differing = cases > 0 ? await compareWithScheduler(seed, cases) : 0;
    const failed = runs > 0 ? await runHistories(settings) : 0;
    return differing + failed > 0 ? 1 : 0;
  },
});

const code = await runCommand(command, process.argv.slice(2), { prefix: "npm run" }).catch((error) => {
  if (error.exitCode === undefined) process.stderr.write(`${messageOf(error)}\n`);
  return error.exitCode === 0 ? 0 : 2;
});
process.stdout.write("", () => process.exit(code));
