import { withCurrentLedger } from "../api/ledger-v1.ts";
import { LABELS } from "../api/marks.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type * as objects from "../api/objects.ts";
import { controllerOf } from "../api/pods.ts";
import { isUnidentified, machineKeyOf } from "../api/provider-id.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer, type InformerOptions } from "../kube/informer.ts";
import * as kinds from "../kube/resources.ts";
import { trimDeployment, trimService } from "../planner/second-copy.ts";
import { trimNode, trimPod } from "../planner/trim.ts";
import type { Log } from "../runtime/log.ts";

/** All that the planner reads, beyond Nodes. */
export interface Workloads {
  pods: Informer<objects.Pod>;
  daemonSets: Informer<objects.DaemonSet>;
  budgets: Informer<objects.Budget>;
  namespaces: Informer<objects.Namespace>;
  volumeClaims: Informer<objects.VolumeClaim>;
  volumes: Informer<objects.Volume>;
  storageClasses: Informer<objects.StorageClass>;
  csiNodes: Informer<objects.CsiNode>;
}

/** The cluster as this process last saw it. */
export class ClusterCache {
  readonly nodes: Informer<objects.Node>;
  readonly groups: Informer<NodeGroup>;
  /** By `machineKeyOf`. */
  readonly nodesOfMachine: (key: string) => objects.Node[];
  /** By their node-group label. */
  readonly nodesOfGroup: (name: string) => objects.Node[];
  readonly unidentifiedNodes: () => objects.Node[];
  readonly #kube: KubeClient;
  readonly #log: Log;
  readonly #signal: AbortSignal;
  #workloads: Workloads | undefined;
  #deployments: Informer<objects.Deployment> | undefined;
  #services: Informer<objects.Service> | undefined;
  #podsOn: ((node: string) => objects.Pod[]) | undefined;
  #podsOf: ((owner: string) => objects.Pod[]) | undefined;

  constructor(kube: KubeClient, log: Log, signal: AbortSignal) {
    this.#kube = kube;
    this.#log = log;
    this.#signal = signal;
    this.nodes = this.#follow(kinds.NODES, { trim: trimNode });
    this.groups = this.#follow(kinds.NODE_GROUPS, {
      trim: withCurrentLedger,
      ifForbidden: "Leaving NodeGroups alone. With permission to list and watch nodegroups, they are managed",
    });
    this.nodesOfMachine = this.nodes.index(machineKeyOf);
    const unidentified = this.nodes.index((node) => (isUnidentified(node) ? "all" : undefined));
    this.unidentifiedNodes = () => unidentified("all");
    this.nodesOfGroup = this.nodes.index((node) => node.metadata.labels?.[LABELS.nodeGroup]);
  }

  async ready(): Promise<void> {
    await Promise.all([this.nodes.ready, this.groups.ready]);
  }

  /** Watched from the first use on, so that labels and tags need neither the rights nor the memory. */
  get workloads(): Workloads {
    this.#workloads ??= {
      pods: this.#follow(kinds.PODS, { trim: trimPod }),
      daemonSets: this.#follow(kinds.DAEMON_SETS),
      budgets: this.#follow(kinds.BUDGETS),
      namespaces: this.#follow(kinds.NAMESPACES),
      volumeClaims: this.#follow(kinds.VOLUME_CLAIMS),
      volumes: this.#follow(kinds.VOLUMES),
      storageClasses: this.#follow(kinds.STORAGE_CLASSES),
      csiNodes: this.#follow(kinds.CSI_NODES),
    };
    return this.#workloads;
  }

  /** This and `services` are watched only once a group starts pods before it evicts. */
  get deployments(): Informer<objects.Deployment> {
    this.#deployments ??= this.#follow(kinds.DEPLOYMENTS, { trim: trimDeployment });
    return this.#deployments;
  }

  get services(): Informer<objects.Service> {
    this.#services ??= this.#follow(kinds.SERVICES, { trim: trimService });
    return this.#services;
  }

  /** For those who can use the watches if they run, and should not be the cause of them. */
  get workloadsIfWatched(): Workloads | undefined {
    return this.#workloads;
  }

  /** Waits for the first answers. Rejects unless every kind is current: a missing list is not an empty one. */
  async currentWorkloads(): Promise<Workloads> {
    const informers = Object.entries({ ...this.workloads, nodes: this.nodes });
    await Promise.all(informers.map(([, informer]) => informer.ready));
    if (this.groups.list().some(({ spec }) => spec.disruption?.startBeforeEvict))
      await Promise.all([this.deployments.ready, this.services.ready]);
    const [name, behind] = informers.find(([, informer]) => informer.state !== "current") ?? [];
    if (behind?.state === "forbidden") throw new Error(`May not list ${name}: allow list and watch in RBAC`);
    if (behind) throw new Error(`The list of ${name} is not current`);
    return this.workloads;
  }

  podsOn(node: string): objects.Pod[] {
    this.#podsOn ??= this.workloads.pods.index((pod) => pod.spec?.nodeName);
    return this.#podsOn(node);
  }

  /** By the UID of their controller. */
  podsOf(owner: string): objects.Pod[] {
    this.#podsOf ??= this.workloads.pods.index((pod) => controllerOf(pod)?.uid);
    return this.#podsOf(owner);
  }

  #follow<T extends objects.KubeObject>(
    kind: kinds.Resource<T>,
    options: Omit<InformerOptions<T>, "log"> = {},
  ): Informer<T> {
    const informer = new Informer(this.#kube, kind, { ...options, log: this.#log });
    void informer.run(this.#signal);
    return informer;
  }
}
