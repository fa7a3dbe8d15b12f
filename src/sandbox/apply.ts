import type { KubeClient } from "../kube/client.ts";
import { objectPath, resource } from "../kube/resources.ts";
import type { Manifest } from "./manifests.ts";

interface Discovery {
  resources: { name: string; kind: string; namespaced: boolean }[];
}

/** Server-side apply, in order: as with kubectl, a field that is left out the second time is removed. */
export async function apply(client: KubeClient, manifests: Manifest[]): Promise<void> {
  const discovered = new Map<string, Discovery>();
  for (const body of manifests) {
    const { apiVersion, kind, metadata } = body;
    const group = `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
    const discovery =
      discovered.get(group) ?? (await client.request<Discovery>({ method: "GET", path: group }));
    discovered.set(group, discovery);
    const found = discovery.resources.find((one) => one.kind === kind && !one.name.includes("/"));
    if (!found) throw new Error(`${apiVersion} has no kind ${kind}.`);
    const namespace = found.namespaced ? (metadata.namespace ?? "default") : undefined;
    await client.request({
      method: "PATCH",
      path: objectPath(resource(apiVersion, kind, found.name), { name: metadata.name, namespace }),
      query: { fieldManager: "sandbox", force: true },
      contentType: "application/apply-patch+yaml",
      body,
    });
  }
}
