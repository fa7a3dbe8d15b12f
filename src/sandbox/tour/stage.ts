import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import type { Node, Pod } from "../../api/objects.ts";
import { Informer } from "../../kube/informer.ts";
import { NODES, PODS } from "../../kube/resources.ts";
import { SECOND } from "../../runtime/time.ts";
import { apply } from "../apply.ts";
import { awsClientConfig, createAutoScalingGroup, type GroupOptions } from "../auto-scaling-groups.ts";
import { isReady } from "../kubelet/pod-state.ts";
import type { Manifest } from "../manifests.ts";
import type { Sandbox } from "../sandbox.ts";
import { waitFor } from "../wait.ts";

export interface Chapter {
  title: string;
  /**
   * Sets the scene in silence, while earlier chapters are told, and returns the telling.
   * A chapter keeps to groups and workloads whose names no other uses. Either part throws if a step does not happen.
   */
  prepare(stage: Stage): Promise<() => Promise<void>>;
}

/** On the nodes of a group made by `addGroup`, for a workload's nodeSelector. */
export const GROUP_LABEL = "sandbox.nodetide.io/group";

/** What a chapter acts on, observes, and speaks through. */
export class Stage {
  readonly sandbox: Sandbox;
  /** Where the controller serves cluster-autoscaler. */
  readonly externalgrpc: string;
  readonly autoScaling: AutoScaling;
  readonly nodes: Informer<Node>;
  readonly pods: Informer<Pod>;
  readonly #startedAt = Date.now();

  constructor(sandbox: Sandbox, externalgrpc: string) {
    const { kube, log, signal } = sandbox.cluster;
    this.sandbox = sandbox;
    this.externalgrpc = externalgrpc;
    this.autoScaling = new AutoScaling(awsClientConfig(sandbox.cloudEnv()));
    this.nodes = new Informer(kube, NODES, { log });
    this.pods = new Informer(kube, PODS, { log });
    void this.nodes.run(signal);
    void this.pods.run(signal);
  }

  say(line: string): void {
    const seconds = ((Date.now() - this.#startedAt) / SECOND).toFixed(1);
    process.stdout.write(`${seconds.padStart(7)}s  ${line}\n`);
  }

  /** `what` completes "waiting for". */
  until<T>(what: string, check: () => T | Promise<T>): ReturnType<typeof waitFor<T>> {
    return waitFor(what, check, { timeoutMs: 100 * SECOND });
  }

  apply(...manifests: Manifest[]): Promise<void> {
    return apply(this.sandbox.cluster.kube, manifests);
  }

  /** Creates an Auto Scaling group with the hook that the tour's agents complete, and waits for its nodes. */
  async addGroup(name: string, options: GroupOptions = {}): Promise<Node[]> {
    const { size = 1 } = options;
    const labels = { [GROUP_LABEL]: name };
    await createAutoScalingGroup(this.sandbox.cloudEnv(), name, { hookSeconds: 120, labels, ...options });
    const isOpen = (node: Node): boolean =>
      node.metadata.labels?.[GROUP_LABEL] === name && isReady(node) && !node.spec?.taints?.length;
    return this.until(`${size} nodes of the group ${name}`, () => {
      const nodes = this.nodes.list().filter(isOpen);
      return nodes.length === size && nodes;
    });
  }

  /** The pods labelled `app: APP` that are Ready and staying. */
  serving(app: string): Pod[] {
    return this.pods
      .list()
      .filter((pod) => pod.metadata.labels?.app === app && isReady(pod) && !pod.metadata.deletionTimestamp);
  }
}
