import assert from "node:assert/strict";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { childController } from "../../src/runtime/signals.ts";
import { assertAgreement, assertNothingLeft } from "./agreement.ts";
import { Checker } from "./checker.ts";
import { ClusterAutoscaler } from "./cluster-autoscaler.ts";
import { Group } from "./group.ts";
import { Outsiders } from "./outsiders.ts";
import { keepDiary, stateOf } from "./report.ts";
import type { Script } from "./script.ts";
import { stamped, type World } from "./stage.ts";
import { Workloads } from "./workloads.ts";

/** More than it takes to roll every group twice and then pack the pods. */
const RESTLESS = { evictions: 45, launches: 25 };

/** A history waits for the next tick by yielding. */
type Ticks = AsyncGenerator<undefined, void>;

/** A few groups and their workloads. They begin, suffer, come to rest, recover, and end. */
export class History {
  readonly world: World;
  readonly script: Script;
  readonly groups: Group[];
  readonly workloads: Workloads;
  readonly checker: Checker;
  /** The steps that found something to act on. */
  readonly happened: string[] = [];
  /** Everything that happened to it, each with its time. */
  readonly diary: string[] = [];
  /** Set at its first breach, with how things stood then. */
  failure: { at: string; breaches: string[]; state: string[] } | undefined;
  readonly #outsiders = new Outsiders(this);
  readonly #alive: AbortController;

  constructor(world: World, script: Script) {
    this.world = world;
    this.script = script;
    this.groups = script.groups.map((group) => new Group(world, script, group));
    this.workloads = new Workloads(world, script);
    this.checker = new Checker(this);
    this.#alive = childController(world.sandbox.signal);
    keepDiary(this);
  }

  note(text: string): void {
    if (!this.failure) this.diary.push(stamped(text));
  }

  /** Takes it one tick further. Resolves to whether it has more to do in this part. */
  async advance(part: Ticks, calm: boolean): Promise<boolean> {
    if (this.failure) return false;
    this.checker.look(calm);
    const { done, error } = await part.next().catch((error) => ({ done: true, error }));
    this.judge(error);
    return !done && !this.failure;
  }

  judge(error?: unknown): void {
    const breaches = [...this.checker.breaches, ...(error ? [messageOf(error)] : [])];
    if (breaches.length === 0) return;
    // What follows a first breach may be worse.
    if (this.failure) this.failure.breaches = [...new Set([...this.failure.breaches, ...breaches])].sort();
    this.failure ??= { at: new Date().toISOString(), breaches, state: stateOf(this) };
    this.#alive.abort();
  }

  async *begin(): Ticks {
    const { groups, workloads, script } = this;
    for (const { fleet } of groups) await fleet.create();
    // Nothing tells an empty group of another cluster from ours, so each gets its machines first.
    yield;
    for (const group of groups) await group.adopt();
    yield;
    await workloads.create();
    if (script.externalgrpc) void new ClusterAutoscaler(this, this.#alive.signal).run();
    yield* this.#until("at the start", () =>
      assert.ok(
        workloads.serving("guarded").length === script.budget.replicas,
        "the guarded pods do not run",
      ),
    );
  }

  async *suffer(): Ticks {
    for (let tick = 0; ; tick++) {
      for (const step of this.script.steps.filter((one) => one.tick === tick)) {
        const what = await this.#outsiders.act(step);
        if (what === undefined) continue;
        this.happened.push(step.name);
        this.note(
          `STEP ${step.name} ${what} ${step.name.match(/Image|refresh/) ? JSON.stringify(this.groups.map(({ images }) => images.at(-1))) : ""}`,
        );
      }
      yield;
    }
  }

  /** With the faults over. */
  async *finish(): Ticks {
    const { world, groups } = this;
    yield* this.#rest();
    this.note("STAGE the budget, the cordons and the bad images go");
    yield* this.#until("invariant 5", async () => {
      await this.#outsiders.makeAmends();
      await assertAgreement(this);
    });
    this.note("STAGE the NodeGroups are deleted");
    this.#alive.abort();
    for (const { script, replicas } of groups) {
      const { spec } = await world.sandbox.kube.get(NODE_GROUPS, script.name);
      assert.equal(spec.replicas, script.autoscaled ? undefined : replicas, "invariant 4: the spec changed");
      await world.sandbox.kube.delete(NODE_GROUPS, script.name);
    }
    yield* this.#until("invariant 5, after deletion", () => assertNothingLeft(this));
  }

  /** Invariant 6: under steady load, evictions and launches stop, though the budget, cordons and a bad image stay. */
  async *#rest(): Ticks {
    const { world, checker } = this;
    await this.#outsiders.settleDown();
    const start = { at: world.now(), evictions: checker.evictions, launches: checker.launches };
    let last = { at: start.at, count: 0 };
    while (world.now() - last.at < world.pace.quietMs) {
      yield;
      const [evictions, launches] = [checker.evictions - start.evictions, checker.launches - start.launches];
      if (evictions + launches === last.count) continue;
      last = { at: world.now(), count: evictions + launches };
      assert.ok(
        evictions < RESTLESS.evictions &&
          launches < RESTLESS.launches &&
          last.at - start.at < world.pace.patienceMs,
        `invariant 6: ${evictions} evictions and ${launches} launches under steady load, and no end`,
      );
    }
  }

  async *#until(what: string, check: () => unknown): Ticks {
    const { world } = this;
    for (const end = world.now() + world.pace.patienceMs; ; yield) {
      try {
        return void (await check());
      } catch (error) {
        const message = messageOf(error);
        if (world.now() > end) assert.fail(message.startsWith("invariant") ? message : `${what}: ${message}`);
      }
    }
  }
}
