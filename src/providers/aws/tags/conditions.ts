import { type Condition, conditionFalse, conditionTrue } from "../../../api/conditions.ts";
import { MAX_TAGS } from "../../../api/node-group-spec.ts";
import { someOf } from "../../../runtime/words.ts";
import { changedKeys, type GroupPlan } from "./group-plan.ts";

const SOURCES = "spec.aws.additionalTags or --default-tags";

export const some = (names: readonly string[]): string => someOf(names, 8);

export const tooManyTags = (name: string, { excess }: GroupPlan): Condition =>
  conditionFalse(
    "TooManyTags",
    `Auto Scaling group "${name}" would have ${MAX_TAGS + excess} tags and AWS allows ${MAX_TAGS}. ` +
      `No tags were changed. Remove ${excess} from ${SOURCES}, or from the group.`,
  );

export const paused = (plan: GroupPlan): Condition =>
  conditionFalse(
    "Paused",
    `These tags differ from the spec: ${some(changedKeys(plan))}. Unset spec.paused to update them.`,
  );

/** How things stand once the plan is carried out. `full` are the instances that had no room. */
export function outcomeOf(plan: GroupPlan, full: string[]): Condition {
  if (plan.refused.length > 0) {
    return conditionFalse(
      "ProtectedTag",
      `Left as they are, because EKS, an autoscaler or nodetide relies on them: ${some(plan.refused)}. ` +
        `Remove them from ${SOURCES}.`,
    );
  }
  if (full.length > 0) {
    return conditionFalse(
      "TooManyInstanceTags",
      `These instances would pass ${MAX_TAGS} tags and were left as they are: ${some(full)}. ` +
        `Remove tags from them and their launch template, or from ${SOURCES}.`,
    );
  }
  if (plan.unpropagated.length > 0) {
    const why = plan.unsure
      ? "Such a key makes every launch fail if the account shows tags in instance metadata by default. The group's " +
        "first instance will tell. To know now, allow ec2:GetInstanceMetadataDefaults."
      : "The launch template, or the account's default, shows tags in instance metadata, where such a key makes " +
        "every launch fail. To propagate it, use only letters, digits and + - = . , _ : @ in the key, or turn " +
        "InstanceMetadataTags off.";
    return conditionTrue(
      "NotPropagated",
      `Set on the group without propagation to instances: ${some(plan.unpropagated)}. ${why}`,
    );
  }
  return conditionTrue("InSync", "The tags are as declared.");
}
