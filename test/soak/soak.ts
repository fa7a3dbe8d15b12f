import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chunks } from "../../src/runtime/collections.ts";
import { Weather } from "./faults.ts";
import { History } from "./history.ts";
import { startProcessWorld } from "./process-world.ts";
import { logOf } from "./report.ts";
import { SUFFER_TICKS, scriptOf } from "./script.ts";
import type { World } from "./stage.ts";
import { startSteppedWorld } from "./stepped-world.ts";

export interface Verdict {
  seed: number;
  /** Empty where the history passed. */
  breaches: string[];
  /** The file that holds a failure's log. */
  log?: string;
  happened: string[];
  crossed: boolean;
}

export interface Wave {
  verdicts: Verdict[];
  faults: string[];
}

export interface SoakOptions {
  seeds: number[];
  /** How many stepped histories run side by side. */
  together: number;
  /** The folder for the logs of failures. */
  logs: string;
  /** The flags beyond the seeds that replay a failure. */
  flags?: string;
  /** Called before the wave has ended. */
  onFailure?(seed: number, log: string): void;
}

/** Real processes must keep their lease on a busy machine. */
const TOGETHER_WITH_PROCESSES = 10;

async function play(
  world: World,
  histories: History[],
  weather: Weather,
  onFailure: (history: History) => void,
): Promise<void> {
  async function run(part: "begin" | "suffer" | "finish", ticks = Infinity) {
    let going = histories
      .filter(({ failure }) => !failure)
      .map((history) => ({ history, rest: history[part]() }));
    for (let tick = 0; tick < ticks && going.length > 0; tick++) {
      if (part === "suffer") weather.tick();
      const more = await Promise.all(going.map(({ history, rest }) => history.advance(rest, weather.isCalm)));
      for (const { history } of going) if (history.failure) onFailure(history);
      going = going.filter((_, index) => more[index]);
      await world.tick(part === "finish");
    }
  }
  await run("begin");
  await run("suffer", SUFFER_TICKS);
  await weather.clear();
  await run("finish");
}

function keepLog(history: History, wave: number[], { logs, flags = "" }: SoakOptions): string {
  const { script, failure } = history;
  const variant = script.stepped ? "stepped" : "processes";
  const head = [
    `Seed ${script.seed} failed:`,
    ...failure.breaches,
    "",
    `Replay it alone:                npm run soak -- --seed ${script.seed} --runs 1 ${flags}`,
    `With its neighbours and faults: npm run soak -- --seed ${wave[0]} --runs ${wave.length} --together ${wave.length} --only ${variant} ${flags}`,
  ];
  const started = new Date(performance.timeOrigin).toISOString().replace(/:|\.\d+/g, "");
  const file = join(logs, `seed-${script.seed}-${started}.log`);
  mkdirSync(logs, { recursive: true });
  writeFileSync(file, `${head.join("\n")}\n${logOf(history)}\n`);
  return file;
}

async function runWave(seeds: number[], options: SoakOptions): Promise<Wave> {
  const [first] = seeds;
  const world = await (scriptOf(first).stepped ? startSteppedWorld : startProcessWorld)(first);
  try {
    const histories = seeds.map((seed) => new History(world, scriptOf(seed)));
    const weather = new Weather(world, first);
    // Written at once, as a run may be stopped, and again with what followed.
    await play(world, histories, weather, (history) => {
      const log = keepLog(history, seeds, options);
      options.onFailure?.(history.script.seed, log);
    });
    // One that has finished is still watched while its neighbours run.
    for (const history of histories) history.judge();
    const verdicts = histories.map((history) => {
      const { script, failure, happened, checker } = history;
      const log = failure && keepLog(history, seeds, options);
      return {
        seed: script.seed,
        breaches: failure?.breaches ?? [],
        log,
        happened,
        crossed: checker.crossed,
      };
    });
    return { verdicts, faults: weather.happened };
  } finally {
    await world.close();
  }
}

/** Runs the histories in waves, each on a control plane of its own. */
export async function* soak(options: SoakOptions): AsyncGenerator<Wave> {
  const { seeds, together } = options;
  const stepped = seeds.filter((seed) => scriptOf(seed).stepped);
  const others = seeds.filter((seed) => !scriptOf(seed).stepped);
  for (const wave of [...chunks(stepped, together), ...chunks(others, TOGETHER_WITH_PROCESSES)])
    yield await runWave(wave, options);
}
