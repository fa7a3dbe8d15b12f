import { isDeepStrictEqual } from "node:util";
import { LABELS } from "../../../api/marks.ts";
import { labelChanges } from "../../../api/node-labels.ts";
import type { Node } from "../../../api/objects.ts";
import { type ProviderId, parseProviderId } from "../../../api/provider-id.ts";
import type { Patch } from "../../../kube/client.ts";
import { NODES } from "../../../kube/resources.ts";
import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import type { CloudController } from "../../../providers/cloud.ts";
import type { ReplicaContext } from "../../../providers/context.ts";
import { type PerCloud, perCloud } from "../../../providers/index.ts";
import { SECOND } from "../../../runtime/time.ts";
import { Lifecycles } from "./lifecycles.ts";

/** How long the instance id waits for the lifecycle, so that one write can carry both. */
const LOOKUP_WAIT_MS = 5 * SECOND;

type Context = Pick<ReplicaContext, "cache" | "kube" | "log" | "signal" | "dryRun">;

const isSameMachine = (one: Node, other: Node): boolean =>
  one.metadata.uid === other.metadata.uid && one.spec?.providerID === other.spec?.providerID;

/** Keeps the instance-id and lifecycle labels on every Node whose providerID names a machine of a known cloud. */
export class Labeller {
  readonly #context: Context;
  readonly #clouds: PerCloud<CloudController>;
  readonly #queue: WorkQueue;
  readonly #lifecycles: PerCloud<Lifecycles<ProviderId>>;

  constructor(context: Context, clouds: PerCloud<CloudController>) {
    const { log, signal } = context;
    this.#context = context;
    this.#clouds = clouds;
    const work = (name: string): Promise<Result> => this.#label(name);
    this.#queue = new WorkQueue({ name: "Labelling", log, signal, concurrency: 16, work });
    const onLookup = (name: string): void => this.#queue.add(name);
    this.#lifecycles = perCloud(
      (name) =>
        new Lifecycles({ cloud: name.toUpperCase(), lookup: clouds[name].lifecycles, onLookup, log, signal }),
    );
  }

  /** Runs until the signal aborts. */
  start(): void {
    const { cache, signal } = this.#context;
    cache.nodes.onChange((current, previous) => this.#changed(current, previous), signal);
    for (const node of cache.nodes.list()) this.#changed(node, undefined);
  }

  #changed(current: Node | undefined, previous: Node | undefined): void {
    const same = current && previous && isSameMachine(current, previous);
    if (same && isDeepStrictEqual(current.metadata.labels, previous.metadata.labels)) return;
    if (previous && !same) this.#lifecyclesFor(previous)?.forget(previous.metadata.name);
    const machine = parseProviderId(current?.spec?.providerID);
    if (!current || !machine) return;

    const { name, labels } = current.metadata;
    const lifecycles = this.#lifecycles[machine.cloud];
    const claimed = labels?.[LABELS.lifecycle];
    // A VM can be recreated under its old name, so whoever changed the label may know better.
    if (claimed && claimed !== previous?.metadata.labels?.[LABELS.lifecycle])
      lifecycles.invalidateUnless(name, claimed);
    // Looked up here, so that it does not queue behind other Nodes' writes.
    lifecycles.of(name, machine);
    this.#queue.add(name);
  }

  #lifecyclesFor(node: Node): Lifecycles<ProviderId> | undefined {
    const machine = parseProviderId(node.spec?.providerID);
    return machine && this.#lifecycles[machine.cloud];
  }

  async #label(name: string): Promise<Result> {
    const { cache, kube, log, signal, dryRun } = this.#context;
    const node = cache.nodes.get(name);
    const machine = parseProviderId(node?.spec?.providerID);
    if (!node || !machine) return undefined;

    const { lifecycle, awaitedSince = -Infinity } = this.#lifecycles[machine.cloud].of(name, machine);
    const waitMs = awaitedSince + LOOKUP_WAIT_MS - performance.now();
    if (waitMs > 0) return { requeueAfterMs: waitMs };

    const change = (current: Node): Patch | undefined => {
      const labels = labelChanges(
        current,
        { ...machine, lifecycle },
        this.#clouds[machine.cloud].labelOptions,
      );
      if (!isSameMachine(current, node) || Object.keys(labels).length === 0) return undefined;
      if (dryRun) log.info({ node: name, labels }, "Dry run: would label the Node");
      else log.debug({ node: name, labels }, "Labelling the Node");
      return { metadata: { labels } };
    };
    cache.nodes.observe(await kube.update(NODES, name, change, { known: node, signal }));
    return undefined;
  }
}
