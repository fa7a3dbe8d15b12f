import { QUERY_CODES, type Service } from "../action.ts";
import { arnOf } from "../catalog.ts";
import { tagValues } from "./group.ts";
import { groupActions } from "./group-actions.ts";
import { hookActions } from "./hook-actions.ts";
import { launchConfigurationActions } from "./launch-configurations.ts";
import { memberActions } from "./member-actions.ts";
import { membershipActions } from "./membership-actions.ts";
import { refreshActions } from "./refresh-actions.ts";
import { scheduleActions } from "./schedules.ts";
import type { GroupTag } from "./schema.ts";
import { tagActions } from "./tag-actions.ts";

export const autoscaling: Service = {
  actions: {
    ...groupActions,
    ...hookActions,
    ...launchConfigurationActions,
    ...memberActions,
    ...membershipActions,
    ...refreshActions,
    ...scheduleActions,
    ...tagActions,
  },
  codes: QUERY_CODES,
  resourcesOf(action, params, { groups, instances }) {
    if (action.startsWith("Describe")) return [];
    const owner = params.AutoScalingGroupName ?? instances.get(String(params.InstanceId))?.groupName;
    const names = owner ? [owner] : ((params.Tags ?? []) as GroupTag[]).map(({ ResourceId }) => ResourceId);
    return names.map((name) => {
      const group = groups.get(String(name));
      if (group) return { arn: group.arn, tags: tagValues(group) };
      return { arn: arnOf("autoscaling", `autoScalingGroup:*:autoScalingGroupName/${name}`) };
    });
  },
};
