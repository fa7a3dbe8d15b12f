// Helm never upgrades a CRD, and the API server silently drops the fields that the installed one lacks.

import { nodeGroupSchema } from "../api/crd.ts";
import type { KubeClient } from "../kube/client.ts";
import { NODE_GROUPS } from "../kube/resources.ts";
import { VERSION } from "../runtime/version.ts";
import { someOf } from "../runtime/words.ts";

export interface Schema {
  properties?: Record<string, Schema>;
  items?: Schema;
}

export const APPLY_CRD = "kubectl apply --server-side --force-conflicts -f charts/nodetide/crds/";

/** The fields of `schema` that `other` lacks. */
export function fieldsOnlyIn(schema: Schema = {}, other: Schema = {}, path = ""): string[] {
  if (schema.items) return fieldsOnlyIn(schema.items, other.items, path);
  return Object.entries(schema.properties ?? {}).flatMap(([name, inner]) =>
    other.properties?.[name] ? fieldsOnlyIn(inner, other.properties[name], `${path}${name}.`) : path + name,
  );
}

export function whyOlder(installed: Schema | undefined): string | undefined {
  const missing = fieldsOnlyIn(nodeGroupSchema(), installed);
  return missing.length > 0
    ? `The CRD is older than nodetide ${VERSION}: it lacks ${someOf(missing)}.`
    : undefined;
}

/** Every service account may read the API's own description, so this needs no right over CRDs. */
export async function servedSchema(kube: KubeClient, signal: AbortSignal): Promise<Schema | undefined> {
  const { components } = await kube.request<{ components: { schemas: Record<string, Schema> } }>({
    method: "GET",
    path: `/openapi/v3/apis/${NODE_GROUPS.apiVersion}`,
    signal,
  });
  return components.schemas["io.nodetide.v1alpha1.NodeGroup"];
}
