import { HOUR, MINUTE } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { type Group, type Member, unitsOf, zoneUnits } from "./group.ts";
import { matcherFor } from "./launches.ts";
import { onDemandShare, onDemandUnits, overridesOf, specificationOf } from "./offers.ts";
import type { TerminationPolicy } from "./schema.ts";

/** The members with the lowest score go first. */
type Score = (member: Member) => number;

function lowest(members: Member[], score: Score): Member[] {
  const scores = members.map(score);
  const least = scores.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return members.filter((_, index) => scores[index] === least);
}

function scoresOf(account: Account, { config }: Group): Record<TerminationPolicy, Score[]> {
  const isCurrent = matcherFor(account, config);
  const types = overridesOf(config).flatMap(({ InstanceType }) => InstanceType ?? []);
  // The types that are no longer listed go first, and then those of the lowest priority.
  const allocation: Score = ({ instance }) => {
    const rank = types.indexOf(instance.type.name);
    return rank < 0 ? -types.length : -rank;
  };
  const template: Score = (member) => {
    if (isCurrent(member)) return Number.MAX_SAFE_INTEGER;
    const { LaunchTemplateId, Version } = member.template ?? {};
    return LaunchTemplateId === specificationOf(config)?.LaunchTemplateId ? Number(Version) : 0;
  };
  const configuration: Score = (member) =>
    member.template
      ? Number.MAX_SAFE_INTEGER
      : Number(account.launchConfigurations.get(member.configuration ?? "")?.CreatedTime ?? 0);
  // In whole minutes, so that machines launched together tie and the choice among them is random.
  const billingHour: Score = ({ instance }) =>
    -Math.floor(((account.now() - instance.launchedAt.getTime()) % HOUR) / MINUTE);
  return {
    Default: [allocation, configuration, template, billingHour],
    AllocationStrategy: [allocation],
    ClosestToNextInstanceHour: [billingHour],
    NewestInstance: [({ instance }) => -instance.launchedAt.getTime()],
    OldestInstance: [({ instance }) => instance.launchedAt.getTime()],
    OldestLaunchConfiguration: [configuration],
    OldestLaunchTemplate: [template],
  };
}

/** AWS's own choice among the unprotected candidates: the market, the fullest zone, the policies, then chance. */
export function chooseVictim(
  account: Account,
  group: Group,
  { peers, candidates }: { peers: Member[]; candidates: Member[] },
  policies = group.config.TerminationPolicies,
): Member | undefined {
  const { config } = group;
  const [total, onDemand] = [unitsOf(peers), onDemandUnits(peers)];
  const market: Score = ({ instance, weight = 1 }) => {
    if (!config.MixedInstancesPolicy || instance.spot) return 0;
    return onDemand - weight >= onDemandShare(config, total - weight) ? -1 : 1;
  };
  const units = new Map(zoneUnits(group, peers));
  const fullestZone: Score = ({ instance: { zone } }) =>
    config.AvailabilityZones.includes(zone) ? -(units.get(zone) ?? 0) : Number.MIN_SAFE_INTEGER;
  const scores = scoresOf(account, group);
  const finalists = [market, fullestZone, ...policies.flatMap((policy) => scores[policy])].reduce(
    lowest,
    candidates.filter((member) => !member.protected),
  );
  return finalists[Math.floor(account.random() * finalists.length)];
}
