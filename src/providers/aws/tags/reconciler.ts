import { CONDITIONS } from "../../../api/conditions.ts";
import { batched } from "../../../runtime/batch.ts";
import type { SubReconciler } from "../../provider.ts";
import { describeInstances, MAX_FILTER_VALUES } from "../client/describe-instances.ts";
import type { AwsGroup } from "../client/group.ts";
import { LaunchSettingsCache } from "../client/launch-settings.ts";
import { showsTagsInMetadata } from "../client/metadata-tags.ts";
import type { AwsContext } from "../context.ts";
import { GroupTagger, type TaggerOptions } from "./group-tagger.ts";

export type TagSettings = Pick<TaggerOptions, "defaultTags" | "managedTags">;

export function tagReconciler(context: AwsContext, settings: TagSettings): SubReconciler<AwsGroup> {
  const { aws, cache, signal } = context;
  const launchSettings = new LaunchSettingsCache(aws);
  const options: TaggerOptions = {
    ...settings,
    // Groups that are checked at about the same time share their calls.
    readInstance: batched({
      waitMs: 20,
      maxKeys: MAX_FILTER_VALUES,
      fetch: (ids) => describeInstances(aws, ids, signal),
    }),
    showsTagsInMetadata: (asg) => showsTagsInMetadata(aws, launchSettings, asg),
  };
  const taggers = new Map<string, GroupTagger>();
  cache.groups.onChange((current, previous) => {
    if (previous && previous.metadata.uid !== current?.metadata.uid) taggers.delete(previous.metadata.uid);
  }, signal);

  return {
    condition: CONDITIONS.tags,
    plan(state) {
      const { uid } = state.group.metadata;
      const tagger = taggers.get(uid) ?? new GroupTagger(context, options);
      taggers.set(uid, tagger);
      return tagger.plan(state);
    },
  };
}
