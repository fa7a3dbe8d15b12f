// Cluster API and its GCP provider, as far as the life of a worker Machine goes. It keeps their habits:
// a missing VM is inserted again with its first join token, a stopped one is left, and a drain waits for ever.

import { randomBytes } from "node:crypto";
import { isWorkload } from "../../../src/api/pods.ts";
import type { KubeClient } from "../../../src/kube/client.ts";
import { NODES, PODS, SECRETS } from "../../../src/kube/resources.ts";
import { sleep } from "../../../src/runtime/time.ts";
import type { SimulatedGcp } from "../../../src/sandbox/gcp/cloud.ts";
import { computeAs, SPOT, ZONE } from "../compute.ts";
import { installKinds, kindsOf, type Version } from "./kinds.ts";

const FINALIZER = "machine.cluster.x-k8s.io";
const SET_LABEL = "cluster.x-k8s.io/set-name";
const namespace = "default";

interface MachineOptions {
  spot?: boolean;
  clusterName?: string;
  metadata?: object;
}

const hex = (bytes: number) => randomBytes(bytes).toString("hex");
const tokenSecret = (token: string) => ({
  name: `bootstrap-token-${token.slice(0, 6)}`,
  namespace: "kube-system",
});

export class ClusterApiStandIn {
  version: Version;
  /** While true, a deleted Machine keeps its VM and its finalizer, as behind a pre-terminate hook. */
  holdDeletions = false;
  readonly #management: KubeClient;
  readonly #workload: KubeClient;
  readonly #compute: ReturnType<typeof computeAs>;
  /** The bootstrap data of each Machine, which is made once. */
  readonly #tokens = new Map<string, string>();

  constructor(management: KubeClient, workload: KubeClient, gcp: SimulatedGcp) {
    this.#management = management;
    this.#workload = workload;
    this.#compute = computeAs(gcp, "cluster-api");
  }

  get kinds() {
    return kindsOf(this.version);
  }

  async serve(version: Version) {
    await installKinds(this.#management, version);
    this.version = version;
  }

  async run(signal: AbortSignal, onError: (error: unknown) => void) {
    while (!signal.aborted) {
      await this.#pass().catch((error) => signal.aborted || onError(error));
      await sleep(200, signal);
    }
  }

  async addSet(
    name: string,
    replicas: number,
    { spot = true, clusterName = "sandbox", metadata }: MachineOptions = {},
  ) {
    const cluster = { name: clusterName, namespace };
    if (!(await this.#management.get(this.kinds.clusters, cluster)))
      await this.#management.create(this.kinds.clusters, { metadata: cluster });
    return this.#management.create(this.kinds.sets, {
      metadata: { name, namespace, ...metadata },
      spec: { clusterName, replicas, spot },
    });
  }

  machinesOf(set: string) {
    return this.#management.list(this.kinds.machines, { labelSelector: `${SET_LABEL}=${set}` });
  }

  /** What 15 minutes do: once a Machine has its Node, its token is renewed no more. */
  async expireToken(machine: string) {
    const stringData = { expiration: new Date(Date.now() - 60_000).toISOString() };
    const token = this.#tokens.get(machine);
    await this.#workload.patch(SECRETS, tokenSecret(token), { stringData });
    return token;
  }

  async #pass() {
    const machines = await this.#management.list(this.kinds.machines);
    for (const set of await this.#management.list(this.kinds.sets)) {
      // A Machine that is being deleted still counts.
      const own = machines.filter(({ metadata }) => metadata.labels?.[SET_LABEL] === set.metadata.name);
      for (let count = own.length; count < set.spec.replicas; count++) await this.#createMachine(set);
    }
    for (const machine of machines.filter(({ metadata }) => this.#tokens.has(metadata.name)))
      await (machine.metadata.deletionTimestamp ? this.#remove(machine) : this.#provision(machine));
  }

  async #createMachine({ metadata: set, spec: { clusterName, spot } }) {
    const { sets, machines, gcpMachines } = this.kinds;
    const name = `${set.name}-${hex(3)}`;
    const token = `${hex(3)}.${hex(8)}`;
    const [id, secret] = token.split(".");
    await this.#workload.create(SECRETS, {
      metadata: tokenSecret(token),
      type: "bootstrap.kubernetes.io/token",
      stringData: { "token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true" },
    });
    this.#tokens.set(name, token);
    await this.#management.create(gcpMachines, {
      metadata: { name, namespace },
      spec: { provisioningModel: spot ? "Spot" : "Standard" },
    });
    const { apiVersion, kind } = gcpMachines;
    const api = this.version === "v1beta1" ? { apiVersion } : { apiGroup: apiVersion.split("/")[0] };
    const owner = {
      apiVersion: sets.apiVersion,
      kind: sets.kind,
      name: set.name,
      uid: set.uid,
      controller: true,
    };
    await this.#management.create(machines, {
      metadata: {
        name,
        namespace,
        labels: { [SET_LABEL]: set.name },
        finalizers: [FINALIZER],
        ownerReferences: [owner],
      },
      spec: { clusterName, infrastructureRef: { ...api, kind, name } },
    });
  }

  async #provision({ metadata, spec, status }) {
    const { name } = metadata;
    const { machines, gcpMachines } = this.kinds;
    const providerID = `gce://sandbox/${ZONE}/${name}`;
    if (!(await this.#compute.get(name))) {
      const spot = (await this.#management.get(gcpMachines, metadata)).spec.provisioningModel === "Spot";
      const items = [{ key: "user-data", value: `kubeadm join --token ${this.#tokens.get(name)}` }];
      await this.#compute.insert({ name, metadata: { items }, scheduling: spot ? SPOT : undefined });
    }
    if (!spec.providerID) await this.#management.patch(machines, metadata, { spec: { providerID } });
    if (!status?.nodeRef && (await this.#workload.get(NODES, name)))
      await this.#management.patch(
        machines,
        metadata,
        { status: { nodeRef: { name } } },
        { subresource: "status" },
      );
  }

  async #remove({ metadata }) {
    const { name, annotations = {} } = metadata;
    if (this.holdDeletions) return;
    if (!("machine.cluster.x-k8s.io/exclude-node-draining" in annotations) && !(await this.#drain(name)))
      return;
    const vm = await this.#compute.get(name);
    if (vm) return void (vm.status === "STOPPING" || (await this.#compute.delete(name)));
    await this.#workload.delete(NODES, name);
    await this.#management.delete(this.kinds.gcpMachines, metadata);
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
