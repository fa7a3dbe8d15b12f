import type { KubeClient } from "../../../src/kube/client.ts";
import { collectionPath, type Resource, resource } from "../../../src/kube/resources.ts";
import { apply } from "../../../src/sandbox/apply.ts";
import { retry } from "../wait.ts";

export type Version = "v1beta1" | "v1beta2";

export const INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io";

export const PROVIDER_KINDS = {
  clusters: resource(`${INFRASTRUCTURE}/v1beta1`, "GCPCluster"),
  machines: resource(`${INFRASTRUCTURE}/v1beta1`, "GCPMachine"),
  templates: resource(`${INFRASTRUCTURE}/v1beta1`, "GCPMachineTemplate"),
  // Another cloud's provider, which makes the shared group prefer a version that has no GCPMachine.
  others: resource(`${INFRASTRUCTURE}/v1beta2`, "AWSMachine"),
};

export function kindsOf(version: Version) {
  const core = (kind: string) => resource(`cluster.x-k8s.io/${version}`, kind);
  return {
    clusters: core("Cluster"),
    deployments: core("MachineDeployment"),
    sets: core("MachineSet"),
    machines: core("Machine"),
  };
}

export const served = (kube: KubeClient, kind: Resource) =>
  retry(() => kube.request({ method: "GET", path: collectionPath(kind) }));

/** Installs kinds without their schemas, each served in its own version only. */
export async function installKinds(kube: KubeClient, kinds: Record<string, Resource>) {
  for (const kind of Object.values(kinds)) {
    const [group, version] = kind.apiVersion.split("/");
    const versions = ["v1beta1", "v1beta2"].map((name) => ({
      name,
      served: name === version,
      storage: name === "v1beta1",
      subresources: { status: {} },
      schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
    }));
    await apply(kube, [
      {
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        // By this label Cluster API learns which version of a provider's kind to use.
        metadata: { name: `${kind.plural}.${group}`, labels: { [`cluster.x-k8s.io/${version}`]: version } },
        spec: { group, scope: "Namespaced", names: { kind: kind.kind, plural: kind.plural }, versions },
      },
    ]);
    await served(kube, kind);
  }
}
