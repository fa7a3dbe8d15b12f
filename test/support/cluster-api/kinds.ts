import type { KubeClient } from "../../../src/kube/client.ts";
import { collectionPath, resource } from "../../../src/kube/resources.ts";
import { apply } from "../../../src/sandbox/apply.ts";
import { eventually } from "../eventually.ts";

export type Version = "v1beta1" | "v1beta2";

export function kindsOf(version: Version) {
  const core = (kind: string) => resource(`cluster.x-k8s.io/${version}`, kind);
  return {
    clusters: core("Cluster"),
    deployments: core("MachineDeployment"),
    sets: core("MachineSet"),
    machines: core("Machine"),
    gcpMachines: resource("infrastructure.cluster.x-k8s.io/v1beta1", "GCPMachine"),
  };
}

/** Installs Cluster API's kinds without their schemas, and serves only `version`. */
export async function installKinds(kube: KubeClient, version: Version) {
  for (const kind of Object.values(kindsOf(version))) {
    const [group, served] = kind.apiVersion.split("/");
    const versions = ["v1beta1", "v1beta2"].map((name) => ({
      name,
      served: name === served,
      storage: name === "v1beta1",
      subresources: { status: {} },
      schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
    }));
    await apply(kube, [
      {
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        metadata: { name: `${kind.plural}.${group}` },
        spec: { group, scope: "Namespaced", names: { kind: kind.kind, plural: kind.plural }, versions },
      },
    ]);
    await eventually(() => kube.request({ method: "GET", path: collectionPath(kind) }));
  }
}
