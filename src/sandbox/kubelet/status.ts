import type { Metadata } from "../../api/objects.ts";
import type { KubeClient } from "../../kube/client.ts";
import { objectPath, type Resource } from "../../kube/resources.ts";

/** A strategic merge keeps the conditions that others wrote, and the UID spares a successor of the same name. */
export async function patchStatus(
  client: KubeClient,
  kind: Resource,
  { metadata, status }: { metadata: Metadata; status: unknown },
  signal: AbortSignal,
): Promise<void> {
  await client.request({
    method: "PATCH",
    path: objectPath(kind, metadata, "status"),
    contentType: "application/strategic-merge-patch+json",
    body: { metadata: { uid: metadata.uid }, status },
    signal,
  });
}
