import type { Account } from "../account.ts";
import type { Instance, Registration } from "../ec2/instance.ts";
import { launch } from "../ec2/launch.ts";
import type { LaunchData } from "../ec2/launch-data.ts";
import { parseTaint } from "../ec2/machine-spec.ts";
import { findTemplate, findVersion, type TemplateSpecification } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import { activeRefresh, type Group, type Member, tagValues, zoneCounts } from "./group.ts";
import type { GroupSettings } from "./schema.ts";

export const GROUP_NAME_TAG = "aws:autoscaling:groupName";
const NODE_TEMPLATE = "k8s.io/cluster-autoscaler/node-template/";

export function specificationOf({
  LaunchTemplate,
  MixedInstancesPolicy,
}: GroupSettings): TemplateSpecification | undefined {
  return LaunchTemplate ?? MixedInstancesPolicy?.LaunchTemplate.LaunchTemplateSpecification;
}

/** The template version that a group with these settings would launch now. */
export function resolveTemplate(
  account: Account,
  settings: GroupSettings,
): { template: Required<TemplateSpecification>; data: LaunchData } {
  const specification = specificationOf(settings) ?? {};
  const found = findTemplate(account, specification);
  const { number, data } = findVersion(found, specification.Version);
  return {
    template: { LaunchTemplateId: found.id, LaunchTemplateName: found.name, Version: String(number) },
    data,
  };
}

export function isOutdated(account: Account, settings: GroupSettings, { template }: Member): boolean {
  // A group whose template was deleted has nothing newer to offer.
  if (!account.templates.has(specificationOf(settings)?.LaunchTemplateId ?? "")) return false;
  const current = resolveTemplate(account, settings).template;
  return template?.LaunchTemplateId !== current.LaunchTemplateId || template.Version !== current.Version;
}

/** How many of `size` members of a mixed group are On-Demand. */
export function onDemandShare({ MixedInstancesPolicy }: GroupSettings, size: number): number {
  const { OnDemandBaseCapacity: base = 0, OnDemandPercentageAboveBaseCapacity: percent = 100 } =
    MixedInstancesPolicy?.InstancesDistribution ?? {};
  return Math.min(size, base + Math.ceil((Math.max(0, size - base) * percent) / 100));
}

function registrationOf(group: Group): Registration {
  const under = (kind: string): [string, string][] =>
    [...tagValues(group)]
      .filter(([key]) => key.startsWith(NODE_TEMPLATE + kind))
      .map(([key, value]) => [key.slice((NODE_TEMPLATE + kind).length), value]);
  return {
    labels: { ...Object.fromEntries(under("label/")), ...group.registration?.labels },
    taints: [
      ...under("taint/").flatMap((pair) => parseTaint(pair.join("="))),
      ...(group.registration?.taints ?? []),
    ],
  };
}

export function propagatedTags({ name, tags }: Group): [string, string][] {
  const propagated = [...tags].filter(([, { propagate }]) => propagate);
  return [...propagated.map(([key, { value }]): [string, string] => [key, value]), [GROUP_NAME_TAG, name]];
}

export function addMember(group: Group, instance: Instance, template?: Member["template"]): Member {
  const member = { instance, template, state: "Pending", protected: false, moveEpoch: 0, waits: [] };
  instance.groupName = group.name;
  group.members.set(instance.id, member);
  return member;
}

/** Each type that the group may launch, in its order of preference. */
function variantsOf({ config, pool }: Group, template: LaunchData, peers: Member[]): LaunchData[] {
  const data = { ...template };
  const onDemand = peers.filter(({ instance }) => !instance.spot).length;
  if (config.MixedInstancesPolicy && onDemand >= onDemandShare(config, peers.length + 1)) {
    data.InstanceMarketOptions = { MarketType: "spot" };
  }
  if (pool?.config.PoolState === "Hibernated") data.HibernationOptions = { Configured: true };
  const overrides = config.MixedInstancesPolicy?.LaunchTemplate.Overrides ?? [];
  return overrides.length > 0 ? overrides.map((override) => ({ ...data, ...override })) : [data];
}

/** Launches in the zone with the fewest of `peers` that has capacity. Throws the first failure if none has. */
export function launchMember(account: Account, group: Group, peers: Member[], bare?: boolean): Member {
  const config = { ...group.config, ...activeRefresh(group)?.desired };
  const { template, data } = resolveTemplate(account, config);
  const tags: [string, string][] = [
    ...propagatedTags(group),
    ["aws:ec2launchtemplate:id", template.LaunchTemplateId],
    ["aws:ec2launchtemplate:version", template.Version],
  ];
  const registration = registrationOf(group);
  const variants = variantsOf({ ...group, config }, data, peers);
  const zones = zoneCounts(group, peers).filter(([zone]) => group.config.AvailabilityZones.includes(zone));
  let failure: unknown;
  for (const request of zones.flatMap(([zone]) => variants.map((variant) => ({ zone, data: variant })))) {
    try {
      return addMember(group, launch(account, { ...request, tags, registration, bare }), template);
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      failure ??= error;
    }
  }
  throw failure;
}
