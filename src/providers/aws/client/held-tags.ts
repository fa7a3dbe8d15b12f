// The record of what we have set, in tags on the Auto Scaling group, where it outlasts a NodeGroup's status.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { type Held, holdsAnything } from "../../../api/held.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import { chunks } from "../../../runtime/collections.ts";
import type { Aws } from "./clients.ts";
import { showsProtection } from "./protection.ts";
import { type GroupTag, groupTagsOf, removeGroupTags, setGroupTags } from "./tags.ts";

export const HELD_TAG = "nodetide.io/held";
const OTHERS_TAG = `${HELD_TAG}-others-`;
/** A tag's value has at most 256 characters. */
const IDS_PER_TAG = 12;

/** `cluster` is empty where the cluster's name is not known. */
export interface Holder {
  cluster: string;
  group: string;
}

export interface TaggedHeld {
  held: Held;
  by: Holder;
}

export function heldTagsFor(held: Held | undefined, { cluster, group }: Holder): Map<string, string> {
  if (!holdsAnything(held)) return new Map();
  const { protection, hooks, pool, at = 0 } = held;
  const words = [
    `at=${Math.round(at)}`,
    `nodegroup=${group}`,
    `cluster=${cluster}`,
    hooks && "hooks",
    pool && "pool",
    protection && `protection=${protection.newInstances ? "theirs" : "ours"}`,
  ];
  const others = chunks(protection?.others ?? [], IDS_PER_TAG).map((ids, index): [string, string] => [
    `${OTHERS_TAG}${index + 1}`,
    ids.join(" "),
  ]);
  return new Map([[HELD_TAG, words.filter(Boolean).join(" ")], ...others]);
}

/** Undefined also for a tag that cannot be read. */
export function heldOn(asg: AutoScalingGroup): TaggedHeld | undefined {
  const tags = groupTagsOf(asg);
  const words = (tags.get(HELD_TAG)?.value ?? "").split(" ").map((word) => word.split("="));
  const fields = new Map(words.map(([key, value = ""]) => [key, value]));
  const at = Number(fields.get("at") || Number.NaN);
  if (!Number.isSafeInteger(at)) return undefined;
  const others = [...tags].flatMap(([key, { value }]) =>
    key.startsWith(OTHERS_TAG) ? value.split(" ") : [],
  );
  const newInstances = fields.get("protection") !== "ours";
  return {
    held: {
      at,
      hooks: fields.has("hooks") || undefined,
      pool: fields.has("pool") || undefined,
      protection: fields.has("protection") ? { newInstances, others, since: at } : undefined,
    },
    by: { cluster: fields.get("cluster") ?? "", group: fields.get("nodegroup") ?? "" },
  };
}

/** The group's tags, where they are a later record than the status. */
export function laterTags(asg: AutoScalingGroup, stored: Held | undefined): TaggedHeld | undefined {
  const tagged = heldOn(asg);
  return tagged && (tagged.held.at ?? 0) > (stored?.at ?? 0) ? tagged : undefined;
}

/** The protection that is ours, also before a lost status has been restored. */
export function protectionOf(asg: AutoScalingGroup, { status }: NodeGroup): Held["protection"] {
  const tagged = laterTags(asg, status?.held);
  if (!tagged) return status?.held?.protection;
  return showsProtection(asg) ? tagged.held.protection : undefined;
}

/** `former` are tags that we wrote earlier, and that the reading may not show yet. */
export async function writeHeldTags(
  aws: Aws,
  asg: AutoScalingGroup,
  tags: ReadonlyMap<string, string>,
  former: Iterable<string> = [],
): Promise<void> {
  const name = asg.AutoScalingGroupName ?? "";
  const set = [...tags].map(([key, value]): [string, GroupTag] => [key, { value, propagate: false }]);
  if (set.length > 0) await setGroupTags(aws, name, set);
  const present = new Set([...groupTagsOf(asg).keys(), ...former]);
  const stale = [...present].filter((key) => key.startsWith(HELD_TAG) && !tags.has(key));
  if (stale.length > 0) await removeGroupTags(aws, name, stale);
}
