import { isReadyPod } from "../../src/api/pods.ts";
import { BUDGETS, DEPLOYMENTS } from "../../src/kube/resources.ts";
import { BIG } from "../support/groups.ts";
import { budget, deployment } from "../support/sandbox.ts";
import { patiently } from "./running-clock.ts";
import type { Script } from "./script.ts";
import { HISTORY_LABEL, type World } from "./stage.ts";

/** One pod of the load fills the smallest node, and the pods that the budget guards fit beside it. */
export type App = "load" | "guarded";

/** One history's Deployments, which may run in any of its groups. */
export class Workloads {
  load: number;
  hasBudget = true;
  readonly #world: World;
  readonly #script: Script;

  constructor(world: World, script: Script) {
    this.#world = world;
    this.#script = script;
    this.load = script.load;
  }

  async create(): Promise<void> {
    const { kube } = this.#world.sandbox;
    const { replicas, limit } = this.#script.budget;
    const { stopSeconds } = this.#world.pace;
    const options = { stopSeconds, nodeSelector: { [HISTORY_LABEL]: this.#script.name } };
    await kube.create(BUDGETS, budget(this.nameOf("guarded"), limit));
    await kube.create(DEPLOYMENTS, deployment(this.nameOf("guarded"), { ...options, replicas }));
    await kube.create(
      DEPLOYMENTS,
      deployment(this.nameOf("load"), { ...options, replicas: this.load, cpu: BIG }),
    );
  }

  async setLoad(replicas: number): Promise<void> {
    this.load = replicas;
    await patiently(() =>
      this.#world.sandbox.kube.patch(DEPLOYMENTS, this.#keyOf("load"), { spec: { replicas } }),
    );
  }

  async liftBudget(): Promise<void> {
    this.hasBudget = false;
    await patiently(() => this.#world.sandbox.kube.delete(BUDGETS, this.#keyOf("guarded")));
  }

  nameOf(app: App): string {
    return `${this.#script.name}-${app}`;
  }

  pods(...apps: App[]) {
    return apps.flatMap((app) => this.#world.podsOf(this.nameOf(app)));
  }

  serving(app: App) {
    return this.pods(app).filter(isReadyPod);
  }

  #keyOf(app: App) {
    return { name: this.nameOf(app), namespace: "default" };
  }
}
