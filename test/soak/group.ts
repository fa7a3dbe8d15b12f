import { LABELS } from "../../src/api/marks.ts";
import { BUDGETS, NODE_GROUPS, resource } from "../../src/kube/resources.ts";
import { BIG } from "../support/groups.ts";
import { budget, deployment, isReady, nodeGroup } from "../support/sandbox.ts";
import { type Fleet, fleetOf } from "./fleets.ts";
import { MAX_SIZE, type Script } from "./script.ts";
import { patiently, type World } from "./world.ts";

const DEPLOYMENTS = resource("apps/v1", "Deployment");

/** How many small pods the budget guards. */
export const GUARDED = 2;

/** One pod of the load fills a node, and the guarded pods fit beside it. */
type App = "load" | "guarded";

/** One history's NodeGroup and workloads, as their owner declares and sees them. */
export class Group {
  readonly world: World;
  readonly script: Script;
  readonly fleet: Fleet;
  load = 1;
  #replicas = 2;

  constructor(world: World, script: Script) {
    this.world = world;
    this.script = script;
    this.fleet = fleetOf(world, script);
  }

  /** The size that it should come to. */
  get needed(): number {
    return this.script.autoscaled ? Math.max(1, this.load) : this.#replicas;
  }

  async create(): Promise<void> {
    const { name, blocking } = this.script;
    await this.fleet.create();
    await this.#declare();
    await this.world.sandbox.apply(
      this.#workload("guarded", GUARDED, "100m"),
      budget(`${name}-guarded`, { maxUnavailable: blocking ? 0 : 1 }),
    );
  }

  setLoad(load: number): Promise<void> {
    this.load = load;
    this.#replicas = Math.max(1, load);
    return this.#declare();
  }

  liftBudget(): Promise<void> {
    return patiently(async () => {
      await this.world.sandbox.kube.delete(BUDGETS, this.#keyOf("guarded"));
    });
  }

  async destroy(): Promise<void> {
    const { kube } = this.world.sandbox;
    for (const app of ["load", "guarded"] as const) await kube.delete(DEPLOYMENTS, this.#keyOf(app));
    await kube.delete(NODE_GROUPS, this.script.name);
    await this.fleet.destroy();
  }

  nodes() {
    return this.world.nodes
      .list()
      .filter(({ metadata }) => metadata.labels?.[LABELS.nodeGroup] === this.script.name);
  }

  pods(app: App) {
    return this.world.pods.list().filter(({ metadata }) => metadata.labels?.app === this.#keyOf(app).name);
  }

  serving(app: App) {
    return this.pods(app).filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
  }

  #keyOf(app: App) {
    return { name: `${this.script.name}-${app}`, namespace: "default" };
  }

  #workload(app: App, replicas: number, cpu: string) {
    const nodeSelector = { [LABELS.nodeGroup]: this.script.name };
    return deployment(this.#keyOf(app).name, { replicas, cpu, stopSeconds: 1, nodeSelector });
  }

  #declare(): Promise<void> {
    const { name, autoscaled, externalgrpc } = this.script;
    const engine = externalgrpc ? "ClusterAutoscaler" : "Builtin";
    const autoscaling = { minSize: 1, maxSize: MAX_SIZE, scaleDownAfter: "1s", engine };
    const size = autoscaled ? { autoscaling } : { replicas: this.#replicas };
    const manifests = [
      nodeGroup(name, { ...this.fleet.spec, ...size }),
      this.#workload("load", this.load, BIG),
    ];
    return patiently(() => this.world.sandbox.apply(...manifests));
  }
}
