// `npm run bench [-- PART…]`: prints each figure with its method, target and baselines, and fails on a miss.
import { availableParallelism, loadavg } from "node:os";
import { CommanderError } from "commander";
import { defineCommand, runCommand } from "../src/cli/command.ts";
import { VARIANTS } from "../src/planner/testing/cost-workload.ts";
import { messageOf, UsageError } from "../src/runtime/errors.ts";
import { choice, integer } from "../src/runtime/settings.ts";
import { describeFigure, type Figure, isMiss } from "./figure.ts";
import { PEER_SETTINGS, type Peers } from "./peer-settings.ts";

const PARTS = [
  "agent",
  "scaling",
  "renewal",
  "felt",
  "planner",
  "cost",
  "forecast",
  "gcp",
  "queue",
  "labels",
  "scale",
];

const print = (line: string) => process.stdout.write(`${line}\n`);

/** Resolves to the number of misses. */
async function runPart(name: string, peers: Peers): Promise<number> {
  print(`\n${name}`);
  try {
    const figures: Figure[] = await (await import(`./${name}.ts`)).measure(peers);
    for (const figure of figures) print(describeFigure(figure));
    return figures.filter(isMiss).length;
  } catch (error) {
    print(`  FAILED ${messageOf(error)}`);
    return 1;
  }
}

const bench = defineCommand({
  usage: "bench [parts...]",
  description: `Measures nodetide. The parts are ${PARTS.join(", ")}; all by default.`,
  settings: {
    ...PEER_SETTINGS,
    seed: integer("Run only this seed of cost, or this cluster of forecast", undefined, { min: 1 }),
    variant: choice("The workload, in cost", Object.keys(VARIANTS), "standard"),
  },
  async run(peers, asked) {
    const unknown = asked.find((name) => !PARTS.includes(name));
    if (unknown !== undefined) {
      throw new UsageError(`There is no benchmark "${unknown}". Name any of: ${PARTS.join(", ")}.`);
    }
    if (!peers.peerKarpenter !== !peers.peerKarpenterCrds)
      throw new UsageError("Give both --peer-karpenter and --peer-karpenter-crds, or neither.");
    // Only now, because it removes this command's own variables too.
    await import("../test/support/scrub-environment.ts");
    print(`Node.js ${process.version}, ${availableParallelism()} cores, load ${loadavg()[0]?.toFixed(1)}.`);
    print("The control plane is real. The kubelets and the clouds are simulated.");
    let failures = 0;
    for (const name of asked.length > 0 ? asked : PARTS) failures += await runPart(name, peers);
    print(failures === 0 ? "\nEvery target is met." : `\n${failures} missed or failed.`);
    return failures === 0 ? 0 : 1;
  },
});

function exitCodeOf(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (!(error instanceof UsageError)) throw error;
  process.stderr.write(`${error.message}\n`);
  return 2;
}

process.exit(await runCommand(bench, process.argv.slice(2), { prefix: "npm run" }).catch(exitCodeOf));
