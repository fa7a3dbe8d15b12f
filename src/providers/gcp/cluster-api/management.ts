import type { KubeClient } from "../../../kube/client.ts";
import { type Resource, resource } from "../../../kube/resources.ts";
import { controllerOf, type GcpMachine, GROUP, type Machine, type Owner } from "./objects.ts";
import type { Owners } from "./skip-reasons.ts";

const INFRASTRUCTURE = `infrastructure.${GROUP}`;
const VERSIONS = ["v1beta2", "v1beta1"];

interface ApiGroup {
  /** The preferred one first. */
  versions: { version: string; groupVersion: string }[];
}

const discover = (client: KubeClient, group: string, signal: AbortSignal): Promise<ApiGroup> =>
  client.request({ method: "GET", path: `/apis/${encodeURIComponent(group)}`, signal });

/** Every provider shares one group, so the version that it prefers may have no GCPMachine. */
async function gcpMachineKind(
  client: KubeClient,
  signal: AbortSignal,
): Promise<Resource<GcpMachine> | undefined> {
  for (const { groupVersion } of (await discover(client, INFRASTRUCTURE, signal)).versions) {
    const kind = resource<GcpMachine>(groupVersion, "GCPMachine");
    const call = { method: "GET", path: `/apis/${groupVersion}`, signal } as const;
    const { resources } = await client.request<{ resources: { name: string }[] }>(call);
    if (resources.some(({ name }) => name === kind.plural)) return kind;
  }
  return undefined;
}

/** Fresh reads from the management cluster, in the newest version of Cluster API that both sides know. */
export class Management {
  readonly client: KubeClient;
  readonly machines: Resource<Machine>;
  readonly #signal: AbortSignal;

  static async connect(client: KubeClient, signal: AbortSignal): Promise<Management> {
    const served = (await discover(client, GROUP, signal)).versions.map(({ version }) => version);
    const version = VERSIONS.find((known) => served.includes(known));
    if (version) return new Management(client, `${GROUP}/${version}`, signal);
    throw new Error(
      `${GROUP} is served as ${served.join(", ")}, and nodetide knows ${VERSIONS.join(" and ")}.`,
    );
  }

  private constructor(client: KubeClient, apiVersion: string, signal: AbortSignal) {
    this.client = client;
    this.machines = resource(apiVersion, "Machine");
    this.#signal = signal;
  }

  async ownersOf({ metadata, spec }: Machine): Promise<Owners> {
    const get = async (kind: string, name?: string): Promise<Owner | undefined> => {
      if (!name) return undefined;
      const ref = { name, namespace: metadata.namespace };
      return this.client.get(resource<Owner>(this.machines.apiVersion, kind), ref, { signal: this.#signal });
    };
    const [set, cluster] = await Promise.all([
      get("MachineSet", controllerOf(metadata, "MachineSet")?.name),
      get("Cluster", spec.clusterName),
    ]);
    const deployment =
      set && (await get("MachineDeployment", controllerOf(set.metadata, "MachineDeployment")?.name));
    return { set, deployment, cluster };
  }

  /** Whether its GCPMachine asks for a Spot or preemptible VM. Undefined when it has none. */
  async asksForSpot({ metadata, spec: { infrastructureRef: ref } }: Machine): Promise<boolean | undefined> {
    if (ref?.kind !== "GCPMachine") return undefined;
    const signal = this.#signal;
    const kind = await gcpMachineKind(this.client, signal);
    const found =
      kind && (await this.client.get(kind, { name: ref.name, namespace: metadata.namespace }, { signal }));
    return found && (found.spec?.provisioningModel === "Spot" || found.spec?.preemptible === true);
  }
}
