import type { Account } from "../account.ts";
import { hibernationProblem } from "../ec2/images.ts";
import type { Instance, Registration } from "../ec2/instance.ts";
import { launch } from "../ec2/launch.ts";
import { parseTaint } from "../ec2/machine-spec.ts";
import { AwsError } from "../errors.ts";
import { activeRefresh, type Group, type Member, tagValues, unitsOf, zoneUnits } from "./group.ts";
import { inLaunchOrder, type Offer, offersOf, onDemandShare, onDemandUnits, weightOf } from "./offers.ts";
import type { GroupSettings } from "./schema.ts";

export const GROUP_NAME_TAG = "aws:autoscaling:groupName";
const NODE_TEMPLATE = "k8s.io/cluster-autoscaler/node-template/";

/** Tells whether a member has a template version and a type that these settings would launch now. */
export function matcherFor(account: Account, settings: GroupSettings): (member: Member) => boolean {
  try {
    const offers = offersOf(account, settings);
    return ({ template, configuration, instance }) =>
      offers.some(
        (offer) =>
          offer.type === instance.type &&
          offer.configuration === configuration &&
          offer.template?.LaunchTemplateId === template?.LaunchTemplateId &&
          offer.template?.Version === template?.Version,
      );
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    // A group whose template was deleted has nothing newer to offer.
    return () => true;
  }
}

function registrationOf(group: Group): Registration {
  const under = (kind: string): [string, string][] =>
    [...tagValues(group)]
      .filter(([key]) => key.startsWith(NODE_TEMPLATE + kind))
      .map(([key, value]) => [key.slice((NODE_TEMPLATE + kind).length), value]);
  return {
    managed: group.registration?.managed,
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

export function addMember(group: Group, instance: Instance, offer?: Offer): Member {
  const { template, weight } = offer ?? { weight: weightOf(group.config, instance.type) };
  const member = {
    instance,
    template,
    configuration: offer?.configuration,
    weight,
    state: "Pending",
    protected: false,
    moveEpoch: 0,
    waits: [],
  };
  instance.groupName = group.name;
  group.members.set(instance.id, member);
  return member;
}

/** The zones that the group launches in, the one with the least of `peers` first. */
export function emptiestZones(group: Group, peers: Member[]): string[] {
  return zoneUnits(group, peers).flatMap(([zone]) =>
    group.config.AvailabilityZones.includes(zone) ? zone : [],
  );
}

/** What the group would try in a zone, in order. `like` is a member whose market and weight to keep. */
export function offersAt(
  account: Account,
  group: Group,
  { peers, zone, like }: { peers: Member[]; zone: string; like?: Member },
): Offer[] {
  const config = { ...group.config, ...activeRefresh(group)?.desired };
  const spot =
    config.MixedInstancesPolicy !== undefined &&
    (like?.instance.spot ?? onDemandUnits(peers) >= onDemandShare(config, unitsOf(peers) + 1));
  const offers = offersOf(account, config).filter(({ weight }) => !like || weight === like.weight);
  const neighbours = peers.filter(({ instance }) => instance.zone === zone);
  return inLaunchOrder(account, config, { offers, spot, neighbours }).map((offer) => {
    const data = { ...offer.data };
    if (spot) data.InstanceMarketOptions = { MarketType: "spot" };
    if (group.pool?.config.PoolState === "Hibernated" && !hibernationProblem(account, offer.type, data)) {
      data.HibernationOptions = { Configured: true };
    }
    return { ...offer, data };
  });
}

/** Launches the first of the offers that EC2 grants. Throws the first failure if it grants none. */
export function launchIn(
  account: Account,
  group: Group,
  { zone, offers, bare }: { zone: string; offers: Offer[]; bare?: boolean },
): Member {
  const registration = registrationOf(group);
  let failure: AwsError | undefined;
  for (const offer of offers) {
    const tags: [string, string][] = propagatedTags(group);
    if (offer.template) {
      tags.push(
        ["aws:ec2launchtemplate:id", offer.template.LaunchTemplateId],
        ["aws:ec2launchtemplate:version", offer.template.Version],
      );
    }
    try {
      return addMember(group, launch(account, { zone, data: offer.data, tags, registration, bare }), offer);
    } catch (error) {
      if (!(error instanceof AwsError)) throw error;
      failure ??= error;
    }
  }
  throw (
    failure ?? new AwsError("InvalidParameterValue", "No instance type matches the instance requirements.")
  );
}
