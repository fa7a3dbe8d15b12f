import { chunks } from "../../src/runtime/collections.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { SECOND } from "../../src/runtime/time.ts";
import { History } from "./history.ts";
import { pick, scriptOf } from "./script.ts";
import { isWrite, startWorld, type World } from "./world.ts";

export interface Verdict {
  seed: number;
  /** Empty where the history passed. */
  breaches: string[];
  report: string;
  happened: string[];
  crossed: boolean;
}

export interface SoakOptions {
  seeds: number[];
  /** How many histories run side by side. */
  together: number;
  /** The program under test, where it is not the usual build. */
  program?: string;
  onVerdict?(verdict: Verdict): void;
}

const BYSTANDER = "bystander";
const SKEWS_MS = [0, 15 * SECOND, -15 * SECOND];

async function runWave(world: World, seeds: number[], trespasses: string[]): Promise<Verdict[]> {
  await world.startReplicas(String(seeds[0]), pick(SKEWS_MS, (seeds[0] * 0.618) % 1));
  const histories = seeds.map((seed) => new History(world, scriptOf(seed)));
  const failures = new Map<History, { breach: string; report: string }>();
  for (const stage of ["begin", "suffer", "recover", "end"] as const) {
    // A history that has broken an invariant may never settle, and its verdict is in.
    const going = histories.filter((one) => !failures.has(one) && one.checker.breaches.length === 0);
    await Promise.all(
      going.map((history) =>
        history[stage]().catch(async (error) =>
          failures.set(history, { breach: `${stage}: ${messageOf(error)}`, report: await history.report() }),
        ),
      ),
    );
  }
  const verdicts: Verdict[] = [];
  for (const history of histories) {
    const { script, checker, happened } = history;
    const failure = failures.get(history);
    const breaches = [...checker.breaches, ...trespasses, ...(failure ? [failure.breach] : [])];
    const report = failure?.report ?? (breaches.length > 0 ? await history.report() : "");
    verdicts.push({ seed: script.seed, breaches, report, happened, crossed: checker.crossed });
  }
  await Promise.all(histories.map((history) => history.cleanUp()));
  return verdicts;
}

/** Runs the histories in waves on one control plane, beside a group that nodetide has no business with. */
export async function soak({ seeds, together, program, onVerdict }: SoakOptions): Promise<Verdict[]> {
  const world = await startWorld(program);
  try {
    const [{ id }] = await world.sandbox.addGroup(BYSTANDER, { hookSeconds: 60 });
    const trespasses: string[] = [];
    world.onCall((call, moment) => {
      const theirs = new RegExp(`"(${BYSTANDER}|${id})"`).test(JSON.stringify(call.params));
      if (theirs && moment === "before" && isWrite(call))
        trespasses.push(`invariant 4: ${call.action} on ${BYSTANDER}`);
    }, world.sandbox.signal);

    const verdicts: Verdict[] = [];
    for (const wave of chunks(seeds, together)) {
      for (const verdict of await runWave(world, wave, trespasses)) {
        verdicts.push(verdict);
        onVerdict?.(verdict);
      }
    }
    return verdicts;
  } finally {
    await world.sandbox.close();
  }
}
