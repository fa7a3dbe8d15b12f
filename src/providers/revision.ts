import type { CloudGroup } from "../inventory/cloud-group.ts";
import { messageOf } from "../runtime/errors.ts";

/** The reading with exactly these machines outdated. */
export function withRevision<G extends CloudGroup>(
  cloud: G,
  revision: string | undefined,
  outdated: ReadonlySet<string>,
): G {
  const machines = cloud.machines.map((one) => ({ ...one, outdated: outdated.has(one.id) || undefined }));
  return { ...cloud, machines, revision, whyNoRevision: undefined };
}

/** A look-up that fails proves nothing of any machine. */
export function withoutRevision<G extends CloudGroup>(cloud: G, cause: unknown): G {
  const whyNoRevision = `what new machines are made from is unknown: ${messageOf(cause).replace(/\.$/, "")}`;
  return { ...withRevision(cloud, undefined, new Set()), whyNoRevision };
}
