import { realpathSync } from "node:fs";
import { choice, integer, list, type Setting, text, toggle } from "../../runtime/settings.ts";
import { INTERRUPTION_KINDS } from "../../sandbox/machine.ts";
import { interruptRemotely } from "../../sandbox/remote.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";

const program = (): string => realpathSync(process.argv[1] ?? "");

function seconds(help: string, fallback: number): Setting<number> {
  const parse = (value: string): number => {
    if (!/^\d+(\.\d+)?$/.test(value) || Number(value) > 86_400)
      throw new Error("use seconds, from 0 to 86400");
    return Number(value);
  };
  return { help, placeholder: "N", default: fallback, shownDefault: String(fallback), parse };
}

const up = defineCommand({
  usage: "up",
  description: "Run a cluster, simulated AWS and GCP, and nodetide, until Ctrl-C",
  settings: {
    empty: toggle("Create no sample groups or workloads"),
    noController: toggle("Start no controller"),
    noAgents: toggle("Start no agents"),
    bootSeconds: seconds("How long a new machine takes to boot", 4),
    resumeSeconds: seconds("How long a machine from a warm pool takes", 1),
    realDelays: toggle("Have the clouds take as long as real ones do over all but booting"),
    staleSeconds: seconds("How far the clouds' listings lag behind the truth", 0),
    throttlePercent: integer("The share of the controller's cloud calls to throttle", 0, {
      min: 0,
      max: 100,
    }),
    stockOut: list("Launches in this zone fail for lack of capacity; repeatable", "ZONE"),
    json: toggle('Once ready, print the one line {"env": {...}, "dashboard": URL or null}'),
  },
  async run(values) {
    await (await import("../../sandbox/up.ts")).up({ ...values, program: program() });
  },
});

const interrupt = defineCommand({
  usage: "interrupt <node>",
  description: "Have the cloud interrupt a machine in the running sandbox",
  settings: {
    kind: choice("What happens; spot on AWS and preempt on GCP if left out", INTERRUPTION_KINDS, undefined),
    sandboxUrl: text("The sandbox's control endpoint; needed only when several run", "URL"),
  },
  async run({ kind, sandboxUrl }, [node = ""]) {
    process.stdout.write(`${await interruptRemotely(sandboxUrl, node, kind)}\n`);
  },
});

const tour = defineCommand({
  usage: "tour",
  description: "Watch nodetide at work in a sandbox of its own",
  settings: { chapters: list("Tell only these chapters, such as labels,spot", "NAMES") },
  async run({ chapters }) {
    await (await import("../../sandbox/tour/tour.ts")).tour(program(), chapters);
  },
});

export const command = defineCommand({
  usage: "sandbox",
  description: COMMANDS.sandbox,
  settings: {},
  subcommands: [up, interrupt, tour],
});
