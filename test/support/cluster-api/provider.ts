// Cluster API's GCP provider, as far as the life of a VM goes. It keeps the provider's habits: a missing VM is
// inserted again with its first join token, and a stopped one is left. It also makes that token.

import { randomBytes } from "node:crypto";
import type { KubeClient } from "../../../src/kube/client.ts";
import { SECRETS } from "../../../src/kube/resources.ts";
import type { SimulatedGcp } from "../../../src/sandbox/gcp/cloud.ts";
import { computeAs, SPOT, ZONE } from "../compute.ts";
import { PROVIDER_KINDS } from "./kinds.ts";

const FINALIZER = "gcpmachine.infrastructure.cluster.x-k8s.io";

export const hex = (bytes: number) => randomBytes(bytes).toString("hex");
const tokenSecret = (token: string) => ({
  name: `bootstrap-token-${token.slice(0, 6)}`,
  namespace: "kube-system",
});

export class GcpProvider {
  readonly #management: KubeClient;
  readonly #workload: KubeClient;
  readonly #compute: ReturnType<typeof computeAs>;
  /** The bootstrap data of each GCPMachine, which is made once. */
  readonly #tokens = new Map<string, string>();

  constructor(management: KubeClient, workload: KubeClient, gcp: SimulatedGcp) {
    this.#management = management;
    this.#workload = workload;
    this.#compute = computeAs(gcp, "cluster-api");
  }

  /** What 15 minutes do: once a Machine has its Node, its token is renewed no more. */
  async expireToken(name: string) {
    const stringData = { expiration: new Date(Date.now() - 60_000).toISOString() };
    const token = this.#tokens.get(name);
    await this.#workload.patch(SECRETS, tokenSecret(token), { stringData });
    return token;
  }

  async pass() {
    for (const machine of await this.#management.list(PROVIDER_KINDS.machines)) {
      const { deletionTimestamp, ownerReferences = [] } = machine.metadata;
      if (deletionTimestamp) await this.#remove(machine);
      else if (ownerReferences.some(({ kind }) => kind === "Machine")) await this.#provision(machine);
    }
  }

  async #tokenFor(name: string) {
    if (this.#tokens.has(name)) return this.#tokens.get(name);
    const [id, secret] = [hex(3), hex(8)];
    await this.#workload.create(SECRETS, {
      metadata: tokenSecret(id),
      type: "bootstrap.kubernetes.io/token",
      stringData: { "token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true" },
    });
    this.#tokens.set(name, `${id}.${secret}`);
    return this.#tokens.get(name);
  }

  async #provision({ metadata, spec, status }) {
    const { name } = metadata;
    const patch = (change: object, options?: object) =>
      this.#management.patch(PROVIDER_KINDS.machines, metadata, change, options);
    if (!metadata.finalizers) await patch({ metadata: { finalizers: [FINALIZER] } });
    const vm = await this.#compute.get(name);
    if (!vm) {
      const items = [{ key: "user-data", value: `kubeadm join --token ${await this.#tokenFor(name)}` }];
      const scheduling =
        spec.provisioningModel === "Spot"
          ? { ...SPOT, instanceTerminationAction: spec.instanceTerminationAction }
          : undefined;
      await this.#compute.insert({ name, metadata: { items }, scheduling });
    } else if (vm.status === "RUNNING" && !status?.ready) {
      await patch({ spec: { providerID: `gce://sandbox/${ZONE}/${name}` } });
      await patch({ status: { ready: true } }, { subresource: "status" });
    }
  }

  async #remove({ metadata }) {
    const vm = await this.#compute.get(metadata.name);
    if (!vm)
      await this.#management.patch(PROVIDER_KINDS.machines, metadata, { metadata: { finalizers: null } });
    else if (vm.status !== "STOPPING") await this.#compute.delete(metadata.name);
  }
}
