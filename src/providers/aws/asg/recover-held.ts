// Works out what we have set on an Auto Scaling group. The NodeGroup's status can be lost, or restored from a backup,
// and the group's tags can be another cluster's, or left over. So both are checked against the group itself.

import type { Held } from "../../../api/held.ts";
import type { CloudMachine, NodeGroup } from "../../../api/node-group.ts";
import type { Aws } from "../client/clients.ts";
import type { AwsGroup } from "../client/group.ts";
import { type Holder, heldOn, laterTags } from "../client/held-tags.ts";
import { hooksIfAllowed, isOurHook } from "../client/hooks.ts";
import { showsProtection } from "../client/protection.ts";

export interface Lookup {
  aws: Aws;
  /** Empty where it is not known. */
  cluster: string;
  hasNode(machine: CloudMachine): boolean;
}

export interface Recovered {
  held: Held;
  /** Nothing shows that the group serves this cluster, so what is set on it is not ours to undo. */
  foreign: boolean;
}

/** A group with no machine in service has only the names in its tag to go by. */
function servesUs({ cluster, hasNode }: Lookup, cloud: AwsGroup, name: string, by?: Holder): boolean {
  if (cloud.machines.some(hasNode)) return true;
  if (cloud.machines.some(({ state }) => state === "running")) return false;
  return !by || (by.group === name && (!cluster || !by.cluster || by.cluster === cluster));
}

/** Our hooks are recognised by their names. Undefined where we may not look. */
const hasOurHooks = async ({ aws }: Lookup, { name }: AwsGroup): Promise<boolean | undefined> =>
  (await hooksIfAllowed(aws, name))?.some(isOurHook);

/** The part of a possibly outdated record that the group confirms. `hooked` is undefined where we may not look. */
function confirmed(held: Held, { asg }: AwsGroup, hooked: boolean | undefined): Held {
  return {
    ...held,
    hooks: (hooked ?? held.hooks) || undefined,
    protection: showsProtection(asg) ? held.protection : undefined,
    // A pool outlasts its release, and is then the user's.
    pool: (held.pool && hooked) || undefined,
  };
}

/** We remove our tags when we release a group. Only our hooks can show that it was someone else who removed them. */
function withoutTags(stored: Held, cloud: AwsGroup, hooked: boolean | undefined, restored: boolean): Held {
  if (hooked) return { ...stored, hooks: true };
  return restored ? {} : confirmed(stored, cloud, hooked);
}

export async function recoverHeld(lookup: Lookup, cloud: AwsGroup, group: NodeGroup): Promise<Recovered> {
  const { name, uid } = group.metadata;
  const stored = group.status?.held;
  const tagged = heldOn(cloud.asg);
  const later = laterTags(cloud.asg, stored);
  const restored = (stored?.taggedBy ?? uid) !== uid;
  if (!servesUs(lookup, cloud, name, tagged?.by) && (!stored || restored)) return { held: {}, foreign: true };

  const held = later?.held ?? stored ?? {};
  const mayHaveHooks = held.hooks || held.protection || group.spec.aws?.warmPool;
  const hooked = mayHaveHooks ? await hasOurHooks(lookup, cloud) : undefined;
  const settle = (): Held => {
    // Another NodeGroup uses the pool as it stands.
    if (later) return confirmed({ ...held, pool: held.pool && later.by.group === name }, cloud, hooked);
    if (held.taggedBy && !tagged) return withoutTags(held, cloud, hooked, restored);
    // A reading may not show yet the hooks that we have just set.
    return { ...held, hooks: held.hooks || hooked || undefined };
  };
  return { held: settle(), foreign: false };
}
