import type { KubeClient } from "../../kube/client.ts";
import { type Resource, resource } from "../../kube/resources.ts";
import { controllerOf, type GcpMachine, GROUP, type Machine, type Owner } from "./objects.ts";
import type { Owners } from "./restraints.ts";

const VERSIONS = ["v1beta2", "v1beta1"];

interface ApiGroup {
  versions: { version: string }[];
  preferredVersion: { groupVersion: string };
}

const discover = (client: KubeClient, group: string, signal: AbortSignal): Promise<ApiGroup> =>
  client.request({ method: "GET", path: `/apis/${encodeURIComponent(group)}`, signal });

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
    const apiVersion =
      ref.apiVersion ??
      (await discover(this.client, ref.apiGroup ?? "", signal)).preferredVersion.groupVersion;
    const kind = resource<GcpMachine>(apiVersion, ref.kind);
    const found = await this.client.get(kind, { name: ref.name, namespace: metadata.namespace }, { signal });
    return found && (found.spec?.provisioningModel === "Spot" || found.spec?.preemptible === true);
  }
}
