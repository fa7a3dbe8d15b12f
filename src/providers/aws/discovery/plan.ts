import type { NodeGroup } from "../../../api/node-group.ts";
import type { FoundGroup } from "../client/discovery.ts";
import { claims, isLabelled, isOurs } from "./identity.ts";
import { type DiscoveredEngine, type Sizing, sizingFor } from "./sizing.ts";

export type Action =
  | { kind: "create"; found: FoundGroup; sizing?: Sizing }
  | { kind: "update"; group: NodeGroup; sizing?: Sizing }
  /** The listing lacks its Auto Scaling group. */
  | { kind: "lose"; group: NodeGroup }
  /** A user's NodeGroup claims the same Auto Scaling group. */
  | { kind: "yield"; group: NodeGroup; to: string }
  /** It carries our label, but a user has made it their own. */
  | { kind: "disown"; group: NodeGroup }
  | { kind: "warn"; group: NodeGroup; message: string };

function isInSync({ spec }: NodeGroup, sizing: Sizing | undefined): boolean {
  // Someone has pinned its size, which rules out autoscaling.
  if (spec.replicas !== undefined) return true;
  if (!sizing) return spec.autoscaling === undefined;
  return Object.entries(sizing).every(
    ([field, value]) => spec.autoscaling?.[field as keyof Sizing] === value,
  );
}

function upkeep(group: NodeGroup, found: FoundGroup, engine: DiscoveredEngine): Action[] {
  const { sizing, ignored } = sizingFor(found, engine);
  const warnings = ignored.map((message): Action => ({ kind: "warn", group, message }));
  return isInSync(group, sizing) ? warnings : [{ kind: "update", group, sizing }, ...warnings];
}

/** `listing` must be complete. */
export function planDiscovery(
  listing: FoundGroup[],
  groups: NodeGroup[],
  engine: DiscoveredEngine,
): Action[] {
  const users = groups.filter((group) => !isOurs(group));
  const forExisting = (group: NodeGroup): Action[] => {
    if (users.includes(group)) return isLabelled(group) ? [{ kind: "disown", group }] : [];
    const claimed = listing.filter((one) => claims(group, one));
    const found = claimed.find(({ name }) => name === group.status?.cloudGroup) ?? claimed[0];
    if (!found) return [{ kind: "lose", group }];
    const rival = users.find((one) => claims(one, found) && !one.metadata.deletionTimestamp);
    return rival ? [{ kind: "yield", group, to: rival.metadata.name }] : upkeep(group, found, engine);
  };
  // One that is being deleted keeps its claim until it has released the group.
  const unclaimed = listing.filter((found) => !groups.some((group) => claims(group, found)));
  return [
    ...groups.filter(({ metadata }) => !metadata.deletionTimestamp).flatMap(forExisting),
    ...unclaimed.map((found): Action => ({ kind: "create", found, sizing: sizingFor(found, engine).sizing })),
  ];
}
