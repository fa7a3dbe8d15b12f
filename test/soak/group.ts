import { LABELS } from "../../src/api/marks.ts";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { nodeGroup } from "../support/sandbox.ts";
import { type Fleet, fleetOf, type Image, type Member } from "./fleets.ts";
import { patiently } from "./running-clock.ts";
import { type GroupScript, MAX_SIZE, type Script } from "./script.ts";
import { HISTORY_LABEL, type World } from "./stage.ts";

/** One NodeGroup, as its owner declares and sees it. Change a field, and then call `declare`. */
export class Group {
  readonly world: World;
  readonly script: GroupScript;
  readonly fleet: Fleet;
  readonly images: Image[] = [{ number: 1 }];
  replicas: number;
  paused = false;
  schedule: { start: string; end: string; minSize: number; endsAt: number } | undefined;
  readonly #history: Script;

  constructor(world: World, history: Script, script: GroupScript) {
    this.world = world;
    this.script = script;
    this.fleet = fleetOf(world, history, script);
    this.replicas = script.size;
    this.#history = history;
  }

  /** nodetide can tell which machines are its Nodes. */
  get isOrdinary(): boolean {
    return !["unnamed", "foreign"].includes(this.script.kind);
  }

  /** nodetide replaces its outdated machines. */
  get renews(): boolean {
    return this.script.renewal && this.isOrdinary && this.script.kind !== "eks";
  }

  get maxSize(): number {
    return this.script.autoscaled ? MAX_SIZE : this.replicas;
  }

  object() {
    return this.world.groups.get(this.script.name);
  }

  condition(type: string) {
    return this.object()?.status?.conditions?.find((one) => one.type === type);
  }

  nodes() {
    return this.world.nodes
      .list()
      .filter(({ metadata }) => metadata.labels?.[LABELS.nodeGroup] === this.script.name);
  }

  /** Undefined until the machine has booted. */
  imageOf({ id }: Pick<Member, "id">): Image | undefined {
    const userData = this.world.sandbox.host.find(id)?.spec.userData;
    return this.images.find(({ number }) => userData?.includes(`image-${number}.`));
  }

  async publish(flaw?: Image["flaw"]): Promise<void> {
    this.images.push({ number: this.images.length + 1, flaw });
    await this.fleet.publish(this.images.at(-1));
    if (this.script.kind === "gcp") await this.declare();
  }

  manifest() {
    const { name, autoscaled, minSize, renewal } = this.script;
    const { externalgrpc, consolidation, startBeforeEvict } = this.#history;
    const { scaleDownAfter, soak } = this.world.pace;
    const { endsAt, ...schedule } = this.schedule ?? {};
    const autoscaling = {
      ...{ minSize, maxSize: MAX_SIZE, scaleDownAfter },
      ...(externalgrpc ? { engine: "ClusterAutoscaler" } : { consolidation }),
      schedules: endsAt && [schedule],
      nodeHints: { labels: { [HISTORY_LABEL]: this.#history.name } },
    };
    return nodeGroup(name, {
      ...this.fleet.spec(),
      ...(autoscaled ? { autoscaling } : { replicas: this.replicas }),
      renewal: renewal ? { soak } : undefined,
      disruption: { startBeforeEvict },
      paused: this.paused,
    });
  }

  async adopt(): Promise<void> {
    await this.world.sandbox.kube.create(NODE_GROUPS, this.manifest());
  }

  async declare(): Promise<void> {
    const { spec } = this.manifest();
    await patiently(() => this.world.sandbox.kube.patch(NODE_GROUPS, this.script.name, { spec }));
  }
}
