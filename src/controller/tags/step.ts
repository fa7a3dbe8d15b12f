import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { CONDITIONS } from "../../api/conditions.ts";
import { describeInstances, MAX_FILTER_VALUES } from "../../cloud/aws/describe-instances.ts";
import type { AwsGroup } from "../../cloud/aws/group.ts";
import { LaunchSettingsCache } from "../../cloud/aws/launch-settings.ts";
import { batched } from "../../runtime/batch.ts";
import type { Term } from "../context.ts";
import type { Step } from "../groups/driver.ts";
import { GroupTagger, type TaggerOptions } from "./group-tagger.ts";

export type TagSettings = Pick<TaggerOptions, "defaultTags" | "managedTags">;

/** The group itself, and as it looks to each override that names a launch template of its own. */
function launchVariants(asg: AutoScalingGroup): AutoScalingGroup[] {
  const overrides = asg.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const variants = overrides.flatMap(({ LaunchTemplateSpecification: LaunchTemplate }) =>
    LaunchTemplate ? { ...asg, AutoScalingGroupName: JSON.stringify(LaunchTemplate), LaunchTemplate } : [],
  );
  return [asg, ...variants];
}

export function tagStep({ aws, cache, signal }: Term, settings: TagSettings): Step<AwsGroup> {
  const launchSettings = new LaunchSettingsCache(aws);
  const options: TaggerOptions = {
    ...settings,
    // Groups that are checked at about the same time share their calls.
    readInstance: batched({
      waitMs: 20,
      maxKeys: MAX_FILTER_VALUES,
      fetch: (ids) => describeInstances(aws, ids, signal),
    }),
    async showsTagsInMetadata(asg) {
      const all = await Promise.all(launchVariants(asg).map((variant) => launchSettings.of(variant)));
      return all.some(({ tagsInMetadata }) => tagsInMetadata);
    },
  };
  const taggers = new Map<string, GroupTagger>();
  cache.groups.onChange((current, previous) => {
    if (previous && previous.metadata.uid !== current?.metadata.uid) taggers.delete(previous.metadata.uid);
  }, signal);

  return {
    condition: CONDITIONS.tags,
    run(pass) {
      const { uid } = pass.group.metadata;
      const tagger = taggers.get(uid) ?? new GroupTagger(options);
      taggers.set(uid, tagger);
      return tagger.run(pass);
    },
  };
}
