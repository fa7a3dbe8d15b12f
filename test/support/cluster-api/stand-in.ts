// Cluster API's core controller, as far as the life of a worker Machine goes. Like it, a drain waits for ever.

import { isWorkload } from "../../../src/api/pods.ts";
import type { KubeClient } from "../../../src/kube/client.ts";
import { NODES, PODS } from "../../../src/kube/resources.ts";
import { isReady } from "../../../src/sandbox/kubelet/pod-state.ts";
import { installKinds, kindsOf, PROVIDER_KINDS, type Version } from "./kinds.ts";
import { DEPLOYMENT_LABEL, gcpMachineOf, machineOf, machineSetOf, SET_LABEL } from "./objects.ts";
import { hex } from "./provider.ts";

const namespace = "default";

export class ClusterApiStandIn {
  version: Version;
  /** While true, a deleted Machine keeps its VM and its finalizer, as behind a pre-terminate hook. */
  holdDeletions = false;
  readonly #management: KubeClient;
  readonly #workload: KubeClient;
  /** What each MachineDeployment's template asks for. */
  readonly #models = new Map<string, string>();

  constructor(management: KubeClient, workload: KubeClient) {
    this.#management = management;
    this.#workload = workload;
  }

  get kinds() {
    return kindsOf(this.version);
  }

  async serve(version: Version) {
    await installKinds(this.#management, kindsOf(version));
    this.version = version;
  }

  /** Creates a MachineDeployment and its MachineSet, and returns the latter. */
  async addDeployment(name: string, replicas: number, { spot = true, clusterName = "sandbox" } = {}) {
    const { clusters, deployments, sets } = this.kinds;
    const cluster = { name: clusterName, namespace };
    if (!(await this.#management.get(clusters, cluster)))
      await this.#management.create(clusters, { metadata: cluster });
    this.#models.set(name, spot ? "Spot" : "Standard");
    const deployment = await this.#management.create(deployments, {
      metadata: { name, namespace },
      spec: { clusterName, replicas },
    });
    return this.#management.create(sets, machineSetOf(this.version, deployment, `${name}-set`));
  }

  machinesOf(deployment: string) {
    return this.#management.list(this.kinds.machines, { labelSelector: `${DEPLOYMENT_LABEL}=${deployment}` });
  }

  async pass() {
    const machines = await this.#management.list(this.kinds.machines);
    for (const set of await this.#management.list(this.kinds.sets)) {
      // A Machine that is being deleted still counts.
      const own = machines.filter(({ metadata }) => metadata.labels?.[SET_LABEL] === set.metadata.name);
      for (let count = own.length; count < set.spec.replicas; count++) await this.#createMachine(set);
    }
    for (const machine of machines) {
      if (machine.metadata.deletionTimestamp) await this.#remove(machine);
      else await this.#followNode(machine);
    }
  }

  async #createMachine(set) {
    const { version } = this;
    const name = `${set.metadata.name}-${hex(3)}`;
    const machine = await this.#management.create(this.kinds.machines, machineOf(version, set, name));
    const model = this.#models.get(set.metadata.labels[DEPLOYMENT_LABEL]);
    await this.#management.create(PROVIDER_KINDS.machines, gcpMachineOf(version, machine, model));
  }

  async #followNode({ metadata, spec, status: known }) {
    const { machines } = this.kinds;
    if (!spec.providerID) {
      const { providerID } = (await this.#management.get(PROVIDER_KINDS.machines, metadata)).spec;
      if (providerID) await this.#management.patch(machines, metadata, { spec: { providerID } });
      return;
    }
    const node = await this.#workload.get(NODES, metadata.name);
    const healthy = node && isReady(node) ? "True" : "False";
    if (known ? known.conditions[0].status === healthy : !node) return;
    const status = {
      nodeRef: { name: metadata.name },
      conditions: [{ type: "NodeHealthy", status: healthy }],
    };
    await this.#management.patch(machines, metadata, { status }, { subresource: "status" });
  }

  async #remove({ metadata }) {
    const { name, annotations = {} } = metadata;
    if (this.holdDeletions) return;
    if (!("machine.cluster.x-k8s.io/exclude-node-draining" in annotations) && !(await this.#drain(name)))
      return;
    if (await this.#management.delete(PROVIDER_KINDS.machines, metadata)) return;
    await this.#workload.delete(NODES, name);
    await this.#management.patch(this.kinds.machines, metadata, { metadata: { finalizers: null } });
  }

  /** True once the Node is empty, or gone. */
  async #drain(node: string) {
    if (!(await this.#workload.update(NODES, node, () => ({ spec: { unschedulable: true } })))) return true;
    const pods = (await this.#workload.list(PODS, { fieldSelector: `spec.nodeName=${node}` })).filter(
      isWorkload,
    );
    for (const { metadata } of pods) {
      const path = `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}/eviction`;
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: metadata.name } };
      await this.#workload.request({ method: "POST", path, body }).catch(() => {});
    }
    return pods.length === 0;
  }
}
