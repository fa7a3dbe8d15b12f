import type { KubeObject } from "../api/objects.ts";
import type { KubeClient } from "../kube/client.ts";
import { isConflict } from "../kube/errors.ts";
import { resource } from "../kube/resources.ts";
import { deployment } from "./manifests.ts";

const DEPLOYMENTS = resource<KubeObject & { spec: { replicas: number } }>("apps/v1", "Deployment");

// Two of these pods fill a two-core machine.
const LOAD = deployment("load", { replicas: 0, cpu: "800m", memory: "512Mi" });
const STEP = 4;
const MAX_REPLICAS = 40;

/** Grows or shrinks the Deployment `load` by one step, and returns a sentence that says so. */
export async function changeLoad(kube: KubeClient, direction: "add" | "remove"): Promise<string> {
  await kube.create(DEPLOYMENTS, LOAD).catch((error) => {
    if (!isConflict(error)) throw error;
  });
  const changed = await kube.update(DEPLOYMENTS, LOAD.metadata, ({ spec: { replicas } }) => {
    const more = Math.max(replicas, Math.min(replicas + STEP, MAX_REPLICAS));
    return { spec: { replicas: direction === "add" ? more : Math.max(replicas - STEP, 0) } };
  });
  return `The Deployment "load" now asks for ${changed?.spec.replicas ?? 0} pods.`;
}
