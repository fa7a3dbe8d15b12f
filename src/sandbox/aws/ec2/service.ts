import type { Service } from "../action.ts";
import { arnOf } from "../catalog.ts";
import { spotPriceActions } from "../pricing.ts";
import { catalogActions } from "./catalog-actions.ts";
import { defaultActions } from "./default-actions.ts";
import { instanceArn } from "./instance.ts";
import { instanceActions } from "./instance-actions.ts";
import { tagActions } from "./tag-actions.ts";
import { templateActions } from "./templates.ts";

export const ec2: Service = {
  actions: {
    ...catalogActions,
    ...defaultActions,
    ...instanceActions,
    ...spotPriceActions,
    ...tagActions,
    ...templateActions,
  },
  codes: {
    invalid: ["InvalidParameterValue", 400],
    denied: ["UnauthorizedOperation", 403],
    throttled: ["RequestLimitExceeded", 503],
    expired: ["RequestExpired", 400],
    internal: ["InternalError", 500],
  },
  resourcesOf(action, params, { instances, templates }) {
    if (action.startsWith("Describe") && action !== "DescribeInstanceAttribute") return [];
    const ids = [
      params.InstanceIds ?? params.Resources ?? params.InstanceId ?? params.LaunchTemplateId ?? [],
    ];
    return ids
      .flat()
      .map(String)
      .map((id) => ({
        arn: id.startsWith("lt-") ? arnOf("ec2", `launch-template/${id}`) : instanceArn(id),
        tags: (instances.get(id) ?? templates.get(id))?.tags,
      }));
  },
};
