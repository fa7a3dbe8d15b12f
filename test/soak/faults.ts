// What goes wrong around nodetide. A fault hits every history of the wave, and lasts a few ticks.

import { childController } from "../../src/runtime/signals.ts";
import { SECOND, sleep } from "../../src/runtime/time.ts";
import { CONTROLLER } from "../support/sandbox.ts";
import { LEASE_SECONDS } from "./process-world.ts";
import { draw, randomOf } from "./script.ts";
import { stamped, type World } from "./stage.ts";

const CHANCE_EACH_TICK = 0.55;

interface Occasion {
  /** From 0 to 1. */
  choice: number;
  /** Aborts when its ticks are over. */
  until: AbortSignal;
  /** Call it once the fault has found something to hit. */
  hit(): void;
}

/** One that outlasts its ticks resolves when it is over. */
type Fault = (world: World, occasion: Occasion) => unknown;

/** Changes a setting of both clouds while it lasts. */
const setting =
  (name: string, valueFor: (world: World, cloud: "aws" | "gcp") => unknown): Fault =>
  (world, { until, hit }) => {
    for (const cloud of ["aws", "gcp"] as const) {
      const { settings } = world.sandbox[cloud];
      const before = settings[name];
      settings[name] = valueFor(world, cloud);
      until.addEventListener("abort", () => Object.assign(settings, { [name]: before }));
    }
    hit();
  };

const failCalls = (kind: string, probability: number) =>
  setting("faults", () => [{ kind, probability, caller: CONTROLLER }]);

/** Gives what strikes the leader at one of the next few calls to it. */
function once(strike: () => Promise<boolean>, { choice, hit }: Occasion) {
  let left = Math.floor(choice * 100) % 5;
  return async () => {
    if (left-- === 0 && (await strike())) hit();
  };
}

const FAULTS: Record<string, Fault> = {
  rateLimit: failCalls("rateLimit", 0.3),
  serverError: failCalls("serverError", 0.4),
  lostReply: failCalls("lostReply", 0.5),
  expiredCredentials: failCalls("expiredCredentials", 1),
  partialListing: setting("faults", (_, cloud) =>
    cloud === "gcp" ? [{ kind: "partialListing", probability: 0.7, caller: CONTROLLER }] : [],
  ),
  shortPages: setting("pageSize", () => 20),
  staleListing: setting("listLagSeconds", ({ pace }) => pace.listLagSeconds),
  stockOut: setting("stockOuts", () => [{}]),

  crashAtCloudWrite(world, occasion) {
    const strike = once(world.crash, occasion);
    const wanted = occasion.choice < 0.5 ? "before" : "after";
    world.onWrite((_, moment) => (moment === wanted ? strike() : undefined), occasion.until);
  },

  crashAtClusterWrite(world, occasion) {
    (occasion.choice < 0.6 ? world.groups : world.nodes).onChange(
      once(world.crash, occasion),
      occasion.until,
    );
  },

  // Between recording a call and sending it, where waking up does the most harm.
  pauseLeader: (world, { until, hit }) =>
    new Promise((resolve) => {
      let paused: Promise<unknown> | undefined;
      world.groups.onChange((group) => {
        const leader = !paused && group?.status?.ledger?.removals.length && world.leader();
        if (!leader) return;
        leader.signal("SIGSTOP");
        paused = sleep((LEASE_SECONDS + 3) * SECOND).then(() => leader.signal("SIGCONT"));
        hit();
      }, until);
      until.addEventListener("abort", () => resolve(paused));
    }),

  // Its watch cache starts afresh, so every watch expires too.
  restartApiServer: ({ sandbox }, { hit }) => sandbox.controlPlane.restartApiServer().then(hit),
};

const STEPPED = {
  crashAtCloudWrite: 4,
  crashAtClusterWrite: 3,
  rateLimit: 1,
  serverError: 2,
  lostReply: 3,
  expiredCredentials: 1,
  partialListing: 1.5,
  shortPages: 1,
  staleListing: 3,
  stockOut: 1.5,
};
const WITH_PROCESSES = { ...STEPPED, pauseLeader: 3, restartApiServer: 2 };

/** Faults that change the same thing must not overlap. */
const kindOf = (name: string) => (/Error|Limit|Reply|Credentials|partial/.test(name) ? "faults" : name);

/** The faults of one wave, drawn from its first seed. */
export class Weather {
  readonly happened: string[] = [];
  readonly #world: World;
  readonly #random: () => number;
  readonly #active = new Map<string, { ticksLeft: number; end: AbortController; done: Promise<unknown> }>();

  constructor(world: World, seed: number) {
    this.#world = world;
    this.#random = randomOf(-seed);
  }

  tick(): void {
    for (const fault of this.#active.values()) if (--fault.ticksLeft === 0) fault.end.abort();
    const [chance, which, choice, length] = Array.from({ length: 4 }, this.#random);
    const name = draw(this.#world.leader ? WITH_PROCESSES : STEPPED, which);
    if (chance > CHANCE_EACH_TICK || this.#active.has(kindOf(name))) return;
    const end = childController();
    const hit = () => {
      this.happened.push(name);
      this.#world.notes.push(stamped(`FAULT ${name}`));
    };
    const ended = new Promise((resolve) => end.signal.addEventListener("abort", resolve));
    const done = Promise.all([FAULTS[name](this.#world, { choice, until: end.signal, hit }), ended]);
    this.#active.set(kindOf(name), { ticksLeft: 1 + Math.floor(length * 3), end, done });
    void done.then(() => this.#active.delete(kindOf(name)));
  }

  async clear(): Promise<void> {
    for (const { end } of this.#active.values()) end.abort();
    await Promise.all([...this.#active.values()].map(({ done }) => done));
    this.#world.notes.push(stamped("The faults are over"));
  }

  get isCalm(): boolean {
    return this.#active.size === 0;
  }
}
