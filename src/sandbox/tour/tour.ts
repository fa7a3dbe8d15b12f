import { messageOf, UsageError } from "../../runtime/errors.ts";
import { SECOND } from "../../runtime/time.ts";
import { freePort } from "../ports.ts";
import { completingDrainHook } from "../samples.ts";
import { onlyMarking, Sandbox } from "../sandbox.ts";
import { autoscaler } from "./autoscaler.ts";
import { explain } from "./explain.ts";
import { gcp } from "./gcp.ts";
import { labels } from "./labels.ts";
import { queue } from "./queue.ts";
import { renewal } from "./renewal.ts";
import { scaleIn } from "./scale-in.ts";
import { spot } from "./spot.ts";
import { type Chapter, Stage } from "./stage.ts";
import { tags } from "./tags.ts";
import { warmPool } from "./warm-pool.ts";

/** In the order of telling, by the name that `--chapters` takes. */
const CHAPTERS: Record<string, Chapter> = {
  labels,
  "scale-in": scaleIn,
  spot,
  queue,
  gcp,
  tags,
  "warm-pool": warmPool,
  autoscaler,
  explain,
  renewal,
};

const print = (text: string): unknown => process.stdout.write(`${text}\n`);

function pick(names: string[]): Chapter[] {
  const unknown = names.find((name) => !Object.hasOwn(CHAPTERS, name));
  if (unknown) {
    throw new UsageError(
      `There is no chapter "${unknown}". --chapters takes: ${Object.keys(CHAPTERS).join(", ")}.`,
    );
  }
  return Object.entries(CHAPTERS)
    .filter(([name]) => names.length === 0 || names.includes(name))
    .map(([, chapter]) => chapter);
}

async function tell(stage: Stage, chapters: Chapter[]): Promise<void> {
  const prepared = chapters.map(({ title, prepare }) => ({ title, telling: prepare(stage) }));
  // A failure is reported when its chapter's turn comes.
  void Promise.allSettled(prepared.map(({ telling }) => telling));
  for (const [index, { title, telling }] of prepared.entries()) {
    print(`\n${index + 1}. ${title}`);
    const patience = setTimeout(() => stage.say("Waiting for the scene to be set."), 2 * SECOND);
    await (await telling.finally(() => clearTimeout(patience)))();
    const [violation] = stage.sandbox.host.violations;
    if (violation) throw new Error(violation);
  }
}

/** Tells the named chapters, or all of them. Rejects if a step did not happen. */
export async function tour(program: string, names: string[]): Promise<void> {
  const chapters = pick(names);
  print("Starting a real Kubernetes control plane, with stand-in kubelets and simulated clouds.");
  const sandbox = await Sandbox.start({
    program,
    agents: (pod, machine) => completingDrainHook(onlyMarking(pod), machine),
    bootSeconds: 3,
    resumeSeconds: 1,
  });
  try {
    const externalgrpc = `127.0.0.1:${await freePort()}`;
    const controller = await sandbox.startController((pod) => ({
      ...pod,
      args: [...pod.args, `--externalgrpc-address=${externalgrpc}`],
    }));
    print(`nodetide runs in it unchanged. Dashboard: ${controller.dashboard}`);
    await tell(new Stage(sandbox, externalgrpc), chapters).catch((error) => {
      // The log folder goes with the sandbox, so what matters of it is shown now.
      const agents = sandbox.host.machines().flatMap(({ agent }) => agent ?? []);
      const tails = [...agents, controller].map((service) => `--- ${service.name}\n${service.tail(8)}\n`);
      process.stderr.write(tails.join(""));
      throw new Error(`The tour failed. ${messageOf(error)}`, { cause: error });
    });
    print(
      '\nThat was the tour. For a sandbox of your own, run "nodetide sandbox up" (in a clone: npx nodetide).',
    );
  } finally {
    await sandbox.close();
  }
}
