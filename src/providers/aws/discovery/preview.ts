import type { NodeGroup } from "../../../api/node-group.ts";
import { nodeGroupSpec } from "../../../api/node-group-spec.ts";
import type { Aws } from "../client/clients.ts";
import { findGroups } from "../client/discovery.ts";
import type { DiscoveryOptions } from "./discoverer.ts";
import { claims, namesFor, targetOf } from "./identity.ts";
import { sizingFor } from "./sizing.ts";

/** The NodeGroups that discovery would add to `groups`. */
export async function previewDiscovery(
  aws: Aws,
  { selectors, engine }: DiscoveryOptions,
  groups: readonly NodeGroup[],
  signal: AbortSignal,
): Promise<NodeGroup[]> {
  const added: NodeGroup[] = [];
  const taken = new Set(groups.map(({ metadata }) => metadata.name));
  for (const found of await findGroups(aws, selectors, signal)) {
    if (groups.some((group) => claims(group, found))) continue;
    const target = await targetOf(aws, found);
    const name = namesFor(target).find((one) => !taken.has(one));
    if (!name) continue;
    taken.add(name);
    const spec = nodeGroupSpec.parse({ aws: target, autoscaling: sizingFor(found, engine).sizing });
    added.push({ metadata: { name, uid: name, resourceVersion: "" }, spec });
  }
  return added;
}
