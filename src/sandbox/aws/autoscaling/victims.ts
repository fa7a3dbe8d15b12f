import { HOUR, MINUTE } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { type Group, type Member, zoneCounts } from "./group.ts";
import { isOutdated, onDemandShare, specificationOf } from "./launches.ts";
import type { TerminationPolicy } from "./schema.ts";

/** The members with the lowest score go first. */
type Score = (member: Member) => number;

function lowest(members: Member[], score: Score): Member[] {
  const scores = members.map(score);
  const least = scores.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return members.filter((_, index) => scores[index] === least);
}

function scoresOf(account: Account, { config }: Group, peers: Member[]): Record<TerminationPolicy, Score[]> {
  const spotGoes =
    peers.filter(({ instance }) => !instance.spot).length <= onDemandShare(config, peers.length - 1);
  const allocation: Score = ({ instance }) =>
    config.MixedInstancesPolicy && instance.spot === spotGoes ? 0 : 1;
  const template: Score = (member) => {
    if (!isOutdated(account, config, member)) return Number.MAX_SAFE_INTEGER;
    const { LaunchTemplateId, Version } = member.template ?? {};
    return LaunchTemplateId === specificationOf(config)?.LaunchTemplateId ? Number(Version) : 0;
  };
  // In whole minutes, so that machines launched together tie and the choice among them is random.
  const billingHour: Score = ({ instance }) =>
    -Math.floor(((account.now() - instance.launchedAt.getTime()) % HOUR) / MINUTE);
  return {
    Default: [allocation, template, billingHour],
    AllocationStrategy: [allocation],
    ClosestToNextInstanceHour: [billingHour],
    NewestInstance: [({ instance }) => -instance.launchedAt.getTime()],
    OldestInstance: [({ instance }) => instance.launchedAt.getTime()],
    OldestLaunchConfiguration: [],
    OldestLaunchTemplate: [template],
  };
}

/** AWS's own choice among `peers`: the fullest zone with an unprotected member, the policies, then chance. */
export function chooseVictim(
  account: Account,
  group: Group,
  peers: Member[],
  policies = group.config.TerminationPolicies,
): Member | undefined {
  const counts = new Map(zoneCounts(group, peers));
  const fullestZone: Score = ({ instance }) => -(counts.get(instance.zone) ?? 0);
  const scores = scoresOf(account, group, peers);
  const finalists = [fullestZone, ...policies.flatMap((policy) => scores[policy])].reduce(
    lowest,
    peers.filter((member) => !member.protected),
  );
  return finalists[Math.floor(account.random() * finalists.length)];
}
