// The least that any tool must ask of the API server for the same result.
import type { Pod } from "../src/api/objects.ts";
import type { KubeClient } from "../src/kube/client.ts";
import { NODES, objectPath, PODS } from "../src/kube/resources.ts";

export const cordon = (kube: KubeClient, node: string, unschedulable = true) =>
  kube.patch(NODES, node, { spec: { unschedulable } });

export const evict = (kube: KubeClient, { metadata: { name, namespace } }: Pod) =>
  kube.request({
    method: "POST",
    path: objectPath(PODS, { name, namespace }, "eviction"),
    body: { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } },
  });

/** Reads every page, and keeps only the count. */
export async function countPods(kube: KubeClient): Promise<number> {
  let count = 0;
  for await (const { items } of kube.pages(PODS)) count += items.length;
  return count;
}
