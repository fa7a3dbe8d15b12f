// A group's template and mixed instances policy, checked as AWS checks them.

import type { Account } from "../account.ts";
import { AwsError, invalid } from "../errors.ts";
import { resolveImage } from "../ssm.ts";
import { type Group, isTerminating, membersOf } from "./group.ts";
import {
  isWeighted,
  type Offer,
  offersOf,
  onDemandShare,
  overridesOf,
  resolveTemplate,
  specificationOf,
  weightOf,
} from "./offers.ts";
import type { GroupSettings } from "./schema.ts";

function refuseIf(rules: [broken: unknown, message: string][]): void {
  const [, message] = rules.find(([broken]) => broken) ?? [];
  if (message) throw invalid(message);
}

/** Also fills in whichever of each template's id and name was not given. */
function checkedOffers(account: Account, settings: GroupSettings): Offer[] {
  try {
    const own = overridesOf(settings).map(({ LaunchTemplateSpecification }) => LaunchTemplateSpecification);
    for (const specification of [specificationOf(settings), ...own].flatMap((one) => one ?? [])) {
      const { template, data } = resolveTemplate(account, specification);
      resolveImage(account, data.ImageId);
      Object.assign(specification, template, { Version: specification.Version ?? "$Default" });
      refuseIf([
        [!data.ImageId, "The request must contain the parameter ImageId."],
        [
          settings.MixedInstancesPolicy && data.InstanceMarketOptions,
          "A template that requests Spot Instances cannot be used with a mixed instances policy.",
        ],
      ]);
    }
    return offersOf(account, settings);
  } catch (error) {
    throw error instanceof AwsError && !settings.LaunchConfigurationName
      ? invalid(`You must use a valid fully-formed launch template. ${error.message}`)
      : error;
  }
}

export function checkLaunchSettings(account: Account, settings: GroupSettings): void {
  const { LaunchConfigurationName, LaunchTemplate, MixedInstancesPolicy } = settings;
  if ([LaunchConfigurationName, LaunchTemplate, MixedInstancesPolicy].filter(Boolean).length !== 1) {
    throw invalid(
      "Valid requests must contain either LaunchTemplate, LaunchConfigurationName or MixedInstancesPolicy parameter.",
    );
  }
  const overrides = overridesOf(settings);
  const types = overrides.flatMap(({ InstanceType }) => InstanceType ?? []);
  const sets = overrides.filter(({ InstanceRequirements }) => InstanceRequirements).length;
  const weights = overrides.filter(({ WeightedCapacity }) => WeightedCapacity).length;
  refuseIf([
    [sets > 0 && types.length > 0, "Overrides cannot have both InstanceType and InstanceRequirements."],
    [sets > 4, "A group can have at most 4 sets of instance requirements."],
    [new Set(types).size < types.length, "Cannot add same instance type override more than once."],
    [
      weights > 0 && (weights < overrides.length || types.length < weights),
      "WeightedCapacity must be specified for all instance types or for none, and only with InstanceType.",
    ],
  ]);
  const offers = checkedOffers(account, settings);
  const byAttributes = offers.some(({ requirements }) => requirements);
  const { DesiredCapacityType: unit = "units", MixedInstancesPolicy: policy } = settings;
  const { OnDemandAllocationStrategy, SpotAllocationStrategy, SpotInstancePools } =
    policy?.InstancesDistribution ?? {};
  refuseIf([
    [offers.length === 0, "No instance type matches the instance requirements."],
    [
      unit !== "units" && !byAttributes,
      "DesiredCapacityType is supported only with attribute-based instance type selection.",
    ],
    [
      byAttributes && `${OnDemandAllocationStrategy} ${SpotAllocationStrategy}`.includes("prioritized"),
      "A prioritized allocation strategy cannot be used with InstanceRequirements.",
    ],
    [
      SpotInstancePools && (SpotAllocationStrategy ?? "lowest-price") !== "lowest-price",
      "SpotInstancePools is valid only with the lowest-price allocation strategy.",
    ],
  ]);
}

export function checkPoolable(account: Account, settings: GroupSettings): void {
  const many = 2 ** 30;
  const spot = offersOf(account, settings).some(({ data }) => data.InstanceMarketOptions);
  refuseIf([
    [
      spot || onDemandShare(settings, many) < many,
      "You can't add a warm pool to an Auto Scaling group that requests Spot Instances.",
    ],
    [isWeighted(settings), "You can't add a warm pool to an Auto Scaling group that uses instance weights."],
  ]);
}

/** Weights that are new to a group must cover the types that it runs. */
export function checkWeights(group: Group, settings: GroupSettings): void {
  if (isWeighted(group.config) || !isWeighted(settings)) return;
  const [missed] = membersOf(group, (one) => !isTerminating(one) && !weightOf(settings, one.instance.type));
  if (missed) throw invalid(`The running instance type ${missed.instance.type.name} must be given a weight.`);
}

/** A member whose type is no longer listed keeps its last weight. */
export function reweigh(group: Group): void {
  const { config } = group;
  for (const member of membersOf(group)) {
    member.weight = isWeighted(config)
      ? (weightOf(config, member.instance.type) ?? member.weight)
      : undefined;
  }
}
