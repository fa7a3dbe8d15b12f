import { randomUUID } from "node:crypto";
import type { Node, Pod } from "../../api/objects.ts";
import { KubeClient } from "../../kube/client.ts";
import type { Connection } from "../../kube/connection.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { LEASES, NODES } from "../../kube/resources.ts";
import type { Store } from "../../kube/store.ts";
import { type Log, Outage } from "../../runtime/log.ts";
import { childController } from "../../runtime/signals.ts";
import { SECOND, sleep } from "../../runtime/time.ts";
import type { MachineSpec } from "../machine.ts";
import { addressOf, healthyConditions, nodeFor, wellKnownLabels } from "./node-object.ts";
import type { PodRunner, Runtime } from "./pod-runner.ts";
import { isReady } from "./pod-state.ts";
import { patchStatus } from "./status.ts";

/** Ways in which a real node is Ready before it is usable. Seconds count from registration. */
export interface Quirks {
  gpuSeconds?: number;
  /** A NoSchedule taint that the node registers with, and that is later lifted. */
  startupTaint?: { key: string; seconds: number };
}

/** What all kubelets share. */
export interface KubeletContext {
  client: KubeClient;
  connectAs(token: string): Connection;
  nodes: Store<Node>;
  runner: PodRunner;
  log: Log;
  signal: AbortSignal;
  version: string;
  leaseSeconds: number;
}

/** Stands in for the kubelet of one machine, for one boot. */
export class Kubelet {
  /** Resolves once its Node is registered, which may be never. */
  readonly joined: Promise<void>;
  readonly #machine: MachineSpec;
  readonly #context: KubeletContext;
  readonly #quirks: Quirks;
  readonly #runtime: Runtime;
  readonly #outage: Outage;
  readonly #bootId = randomUUID();
  readonly #life: AbortController;
  #awake: AbortController | undefined;
  #markJoined: (() => void) | undefined;

  constructor(machine: MachineSpec, context: KubeletContext, quirks: Quirks) {
    this.#machine = machine;
    this.#context = context;
    this.#quirks = quirks;
    const { nodeName, podsNeverReady } = machine;
    this.#runtime = { nodeName, address: addressOf(machine), podsNeverReady, pods: new Map() };
    this.#outage = new Outage(context.log, `The kubelet of ${machine.nodeName}`);
    this.#life = childController(context.signal);
    this.joined = new Promise((resolve) => {
      this.#markJoined = resolve;
    });
    this.resume();
  }

  /** Falls silent and keeps its pods, as in hibernation or a network partition. */
  pause(): void {
    this.#awake?.abort();
    this.#awake = undefined;
  }

  resume(): void {
    if (this.#awake) return;
    this.#awake = childController(this.#life.signal);
    void this.#run(this.#awake.signal);
  }

  stop(): void {
    this.#life.abort();
    this.#runtime.pods.clear();
  }

  runningPods(): Pod[] {
    return this.#context.runner.runningIn(this.#runtime);
  }

  async #run(signal: AbortSignal): Promise<void> {
    const { runner, nodes, leaseSeconds } = this.#context;
    // A kubelet registers once for each start, so a Node that is deleted under it stays deleted.
    if (this.#markJoined) await this.#persist(() => this.#join(signal), signal);
    runner.serve(this.#runtime, signal);
    while (!signal.aborted) {
      await this.#persist(() => this.#heartbeat(nodes.get(this.#machine.nodeName), signal), signal);
      await sleep((leaseSeconds * SECOND) / 4, signal);
    }
  }

  async #persist(step: () => Promise<unknown>, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        await step();
        return this.#outage.succeeded();
      } catch (error) {
        if (!signal.aborted) this.#outage.failed(error);
        await sleep(SECOND, signal);
      }
    }
  }

  async #join(signal: AbortSignal): Promise<void> {
    const { joinToken } = this.#machine;
    if (joinToken !== undefined) {
      const stranger = new KubeClient(this.#context.connectAs(joinToken));
      await stranger.request({ method: "GET", path: "/api", signal }).finally(() => stranger.close());
    }
    const node = await this.#register(signal);
    await this.#renewLease(node, signal);
    this.#markJoined?.();
    this.#markJoined = undefined;
    this.#outgrowQuirks(node);
  }

  #node(gpus: number): ReturnType<typeof nodeFor> {
    const { startupTaint } = this.#quirks;
    const taints = startupTaint ? [{ key: startupTaint.key, effect: "NoSchedule" }] : [];
    return nodeFor(this.#machine, { id: this.#bootId, kubeletVersion: this.#context.version, gpus, taints });
  }

  /** A Node that exists already keeps its taints, its cordon and its other labels. */
  async #register(signal: AbortSignal): Promise<Node> {
    const { client } = this.#context;
    const wanted = this.#node(this.#quirks.gpuSeconds ? 0 : this.#machine.gpus);
    try {
      return await client.create(NODES, wanted, { signal });
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    const metadata = { labels: wellKnownLabels(this.#machine) };
    const node = await client.patch(NODES, this.#machine.nodeName, { metadata }, { signal });
    await patchStatus(client, NODES, { ...node, status: wanted.status }, signal);
    return node;
  }

  #outgrowQuirks({ metadata }: Node): void {
    const { client } = this.#context;
    const { gpuSeconds, startupTaint } = this.#quirks;
    const { signal } = this.#life;
    const later = (seconds: number, step: () => Promise<unknown>): void =>
      void sleep(seconds * SECOND, signal).then(() => this.#persist(step, signal));
    if (gpuSeconds) {
      const { capacity, allocatable } = this.#node(this.#machine.gpus).status;
      later(gpuSeconds, () =>
        patchStatus(client, NODES, { metadata, status: { capacity, allocatable } }, signal),
      );
    }
    if (startupTaint) {
      later(startupTaint.seconds, () =>
        client.update(NODES, metadata, ({ spec }) => ({
          spec: { taints: spec?.taints?.filter(({ key }) => key !== startupTaint.key) },
        })),
      );
    }
  }

  async #heartbeat(node: Node | undefined, signal: AbortSignal): Promise<void> {
    if (!node) return;
    await this.#renewLease(node, signal);
    if (isReady(node)) return;
    const status = { conditions: healthyConditions(new Date()) };
    await patchStatus(this.#context.client, NODES, { ...node, status }, signal);
  }

  async #renewLease({ metadata: { name, uid } }: Node, signal: AbortSignal): Promise<void> {
    const { client, leaseSeconds } = this.#context;
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const ownerReferences = [{ apiVersion: "v1", kind: "Node", name, uid }];
    const lease = {
      metadata: { name, namespace: "kube-node-lease", ownerReferences },
      spec: { holderIdentity: name, leaseDurationSeconds: leaseSeconds, renewTime },
    };
    await client.patch(LEASES, lease.metadata, lease, { signal }).catch((error) => {
      if (!isNotFound(error)) throw error;
      return client.create(LEASES, lease, { signal });
    });
  }
}
