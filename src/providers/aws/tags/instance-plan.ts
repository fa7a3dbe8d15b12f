import type { Instance } from "@aws-sdk/client-ec2";
import { excessOf, fitsMetadata, type Tags } from "./rules.ts";

export interface InstanceChange {
  ids: string[];
  set: [string, string][];
  remove: string[];
}

export interface InstancePlan {
  /** Instances that need the same change share one. */
  changes: InstanceChange[];
  /** Instances with no room for the tags. They are left as they are. */
  full: string[];
}

const isEnding = ({ State }: Instance): boolean =>
  State?.Name === "terminated" || State?.Name === "shutting-down";

/** An instance has tags from many sources, so only `stale` keys are ever removed. */
export function planInstanceTags(
  instances: Instance[],
  wanted: Tags,
  stale: readonly string[],
): InstancePlan {
  const changes = new Map<string, InstanceChange>();
  const full: string[] = [];
  for (const instance of instances.filter((one) => !isEnding(one))) {
    const { InstanceId: id = "", Tags = [], MetadataOptions } = instance;
    const actual = new Map(Tags.map(({ Key = "", Value = "" }) => [Key, Value]));
    const takes = (key: string): boolean =>
      MetadataOptions?.InstanceMetadataTags !== "enabled" || fitsMetadata(key);
    const set = [...wanted].filter(([key, value]) => actual.get(key) !== value && takes(key));
    const remove = stale.filter((key) => actual.has(key));
    if (set.length + remove.length === 0) continue;
    const kept = [...actual.keys()].filter((key) => !remove.includes(key));
    if (excessOf([...kept, ...set.map(([key]) => key)]) > 0) {
      full.push(id);
      continue;
    }
    const kind = JSON.stringify([set, remove]);
    const change = changes.get(kind) ?? { ids: [], set, remove };
    change.ids.push(id);
    changes.set(kind, change);
  }
  return { changes: [...changes.values()], full };
}
