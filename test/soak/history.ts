import assert from "node:assert/strict";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { childController } from "../../src/runtime/signals.ts";
import { sleep } from "../../src/runtime/time.ts";
import { assertAgreement, assertNothingLeft } from "./agreement.ts";
import { Checker } from "./checker.ts";
import { ClusterAutoscaler } from "./cluster-autoscaler.ts";
import { FAULTS } from "./faults.ts";
import { Group, GUARDED } from "./group.ts";
import { Outsiders } from "./outsiders.ts";
import { reportOn } from "./report.ts";
import type { Script } from "./script.ts";
import { patiently, type World } from "./world.ts";

/** One group and its workloads, through four stages: begin, suffer, recover, end. */
export class History {
  readonly script: Script;
  readonly checker: Checker;
  /** The steps that found something to act on. */
  readonly happened: string[] = [];
  readonly #group: Group;
  readonly #outsiders: Outsiders;
  readonly #autoscaler: ClusterAutoscaler;
  readonly #alive = childController();
  /** The ids and names of its machines, past and present. */
  readonly #seen = new Set<string>();

  constructor(world: World, script: Script) {
    const { signal } = this.#alive;
    this.script = script;
    this.#group = new Group(world, script);
    this.checker = new Checker(world, script, this.#group.fleet, signal);
    this.#outsiders = new Outsiders(this.#group, this.checker, signal);
    this.#autoscaler = new ClusterAutoscaler(this.#group, this.checker, signal);
  }

  async begin(): Promise<void> {
    await this.#group.create();
    if (this.script.externalgrpc) void this.#autoscaler.run();
    await patiently(() => this.#group.serving("guarded").length === GUARDED);
  }

  async suffer(): Promise<void> {
    const { world, fleet } = this.#group;
    const underWay: Promise<unknown>[] = [];
    for (const step of this.script.steps) {
      await sleep(step.afterMs);
      for (const { id, nodeName } of fleet.members()) this.#seen.add(id).add(nodeName);
      const done = (FAULTS[step.name]?.(world, step.choice) ?? this.#outsiders.act(step)).then(
        (hit) => hit && this.happened.push(step.name),
      );
      if (step.name in FAULTS) underWay.push(done);
      else await done;
    }
    await Promise.all(underWay);
  }

  /** Invariant 5: with the faults over, everything comes to agree. */
  async recover(): Promise<void> {
    await this.#group.liftBudget();
    await this.#outsiders.liftCordons();
    await patiently(() => assertAgreement(this.#group, this.checker)).catch((error) =>
      assert.fail(`invariant 5: ${messageOf(error)}`),
    );
  }

  /** Invariant 5, further: deleting the NodeGroup leaves nothing of ours. */
  async end(): Promise<void> {
    const { world, needed } = this.#group;
    const { kube } = world.sandbox;
    const { name, autoscaled } = this.script;
    const { spec } = await kube.get(NODE_GROUPS, name);
    assert.equal(spec.replicas, autoscaled ? undefined : needed, "invariant 4: the spec changed");
    await kube.delete(NODE_GROUPS, name);
    await patiently(() => assertNothingLeft(this.#group)).catch((error) =>
      assert.fail(`invariant 5, after deletion: ${messageOf(error)}`),
    );
  }

  cleanUp(): Promise<void> {
    this.#alive.abort();
    return this.#group.destroy();
  }

  async report(): Promise<string> {
    return [await reportOn(this.#group, this.happened, this.#seen), ...this.#autoscaler.log.slice(-30)].join(
      "\n",
    );
  }
}
