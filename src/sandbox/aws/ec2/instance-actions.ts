import { z } from "zod";
import { groupBy } from "../../../runtime/collections.ts";
import { action, type Context, filters, flag, int, list, optional, text } from "../action.ts";
import { ACCOUNT_ID, subnetOf, ZONES, zoneIdOf, zonesOfSubnets } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { type Filterable, filtered, pageOf } from "../listing.ts";
import { tagList } from "../tags.ts";
import { imageOf, rootDeviceOf } from "./images.ts";
import {
  findInstance,
  findInstances,
  hostnameOf,
  type Instance,
  type InstanceState,
  requestBy,
  STATE_CODES,
} from "./instance.ts";
import { checkCapacity, launch, roomFor } from "./launch.ts";
import { launchData } from "./launch-data.ts";
import { boot, reboot, stop, terminate } from "./power.ts";
import { findTemplate, findVersion, templateSpecification } from "./templates.ts";

const MAX_FILTER_VALUES = 200;

const FILTERS: Filterable<Instance> = {
  tagsOf: ({ tags }) => tags,
  fields: {
    "availability-zone": ({ zone }) => zone,
    "instance-id": ({ id }) => id,
    "instance-lifecycle": ({ spot }) => (spot ? "spot" : undefined),
    "instance-state-name": ({ state }) => state,
    "instance-type": ({ type }) => type.name,
    "private-dns-name": hostnameOf,
    "private-ip-address": ({ privateIp }) => privateIp,
  },
};

function stateOf({ state }: Instance): object {
  return { Code: STATE_CODES[state], Name: state };
}

function describeInstance(instance: Instance): object {
  const { id, type, zone, data, tags } = instance;
  const networked = instance.state !== "terminated";
  return {
    InstanceId: id,
    ImageId: data.ImageId,
    InstanceType: type.name,
    Architecture: type.architecture,
    State: stateOf(instance),
    LaunchTime: instance.launchedAt,
    Placement: { AvailabilityZone: zone, AvailabilityZoneId: zoneIdOf(zone), Tenancy: "default" },
    PrivateDnsName: networked ? hostnameOf(instance) : "",
    PrivateIpAddress: networked ? instance.privateIp : undefined,
    PublicDnsName: "",
    SubnetId: networked ? subnetOf(zone) : undefined,
    InstanceLifecycle: instance.spot ? "spot" : undefined,
    RootDeviceType: "ebs",
    RootDeviceName: rootDeviceOf(imageOf(data.ImageId)),
    KeyName: data.KeyName,
    HibernationOptions: { Configured: data.HibernationOptions?.Configured ?? false },
    MetadataOptions: {
      HttpTokens: "required",
      HttpEndpoint: "enabled",
      InstanceMetadataTags: "disabled",
      ...data.MetadataOptions,
    },
    Tags: tags.size > 0 ? tagList(tags) : undefined,
  };
}

function reservationsOf(instances: Instance[]): object[] {
  return [...groupBy(instances, ({ reservationId }) => reservationId)].map(([ReservationId, own]) => ({
    ReservationId,
    OwnerId: ACCOUNT_ID,
    Instances: own.map(describeInstance),
  }));
}

/** Acts on all of the instances or, if one is in a state that `refused` lists, on none. */
function changePower(
  { account }: Context,
  ids: string[],
  refused: InstanceState[],
  act: (instance: Instance) => void,
): object[] {
  const instances = findInstances(account, ids);
  const unfit = instances.find(({ state }) => refused.includes(state));
  if (unfit) {
    throw new AwsError(
      "IncorrectInstanceState",
      `The instance '${unfit.id}' is ${unfit.state}, which does not allow this.`,
    );
  }
  return instances.map((instance) => {
    const PreviousState = stateOf(instance);
    act(instance);
    return { InstanceId: instance.id, PreviousState, CurrentState: stateOf(instance) };
  });
}

const InstanceIds = list(text, 1000);

export const instanceActions = {
  DescribeInstances: action(
    optional({
      InstanceIds,
      Filters: filters,
      MaxResults: int(5, 1000),
      NextToken: text,
      IncludeManagedResources: flag,
    }),
    ({ InstanceIds: ids = [], Filters = [], MaxResults, NextToken: token }, { account, view }) => {
      if (ids.length > 0 && MaxResults) {
        throw new AwsError(
          "InvalidParameterCombination",
          "The parameter instancesSet cannot be used with the parameter maxResults",
        );
      }
      if (Filters.flatMap(({ Values }) => Values).length > MAX_FILTER_VALUES) {
        throw new AwsError(
          "FilterLimitExceeded",
          `The maximum number of filter values specified on a single call is ${MAX_FILTER_VALUES}`,
        );
      }
      const all = filtered(
        ids.length > 0 ? findInstances(view, ids) : view.instances.values(),
        Filters,
        FILTERS,
      );
      if (ids.length > 0) return { Reservations: reservationsOf(all) };
      const { items, NextToken } = pageOf(account, all, {
        token,
        size: MaxResults ?? 1000,
        keyOf: ({ id }) => id,
      });
      return { Reservations: reservationsOf(items), NextToken };
    },
  ),

  DescribeInstanceAttribute: action(
    { InstanceId: text, Attribute: z.literal("userData") },
    ({ InstanceId }, { view }) => ({
      InstanceId,
      UserData: { Value: findInstance(view, InstanceId).data.UserData },
    }),
  ),

  RunInstances: action(
    {
      MinCount: int(1),
      MaxCount: int(1, 1000),
      ...launchData,
      ...optional({ LaunchTemplate: templateSpecification, SubnetId: text, ClientToken: text }),
    },
    ({ MinCount, MaxCount, LaunchTemplate, SubnetId, ClientToken: _, ...given }, { account }) => {
      const base =
        LaunchTemplate && findVersion(findTemplate(account, LaunchTemplate), LaunchTemplate.Version).data;
      const data = { ...base, ...given };
      const zone = data.Placement?.AvailabilityZone ?? zonesOfSubnets([SubnetId ?? ""])[0] ?? ZONES[0];
      const length = Math.min(MaxCount, roomFor(account, MinCount));
      const reservationId = account.newId("r");
      return reservationsOf(Array.from({ length }, () => launch(account, { data, zone, reservationId })))[0];
    },
  ),

  StartInstances: action({ InstanceIds }, ({ InstanceIds: ids }, context) => ({
    StartingInstances: changePower(context, ids, ["stopping", "shutting-down", "terminated"], (instance) => {
      if (instance.state !== "stopped") return;
      checkCapacity(context.account, instance);
      boot(context.account, instance, context.account.options.resumeSeconds);
    }),
  })),

  StopInstances: action(
    { InstanceIds, Hibernate: flag.optional() },
    ({ InstanceIds: ids, Hibernate }, context) => {
      for (const { id, spot, data } of findInstances(context.account, ids)) {
        if (spot) {
          throw new AwsError(
            "UnsupportedOperation",
            `You can't stop the Spot Instance '${id}': its request is one-time.`,
          );
        }
        if (Hibernate && !data.HibernationOptions?.Configured) {
          throw new AwsError(
            "UnsupportedHibernationConfiguration",
            `The instance '${id}' was not launched with hibernation enabled.`,
          );
        }
      }
      return {
        StoppingInstances: changePower(context, ids, ["pending", "shutting-down", "terminated"], (instance) =>
          stop(context.account, instance, requestBy(context.caller), Hibernate),
        ),
      };
    },
  ),

  RebootInstances: action({ InstanceIds }, ({ InstanceIds: ids }, context) => {
    changePower(context, ids, ["stopping", "stopped"], (instance) => reboot(context.account, instance));
  }),

  TerminateInstances: action({ InstanceIds }, ({ InstanceIds: ids }, context) => ({
    TerminatingInstances: changePower(context, ids, [], (instance) =>
      terminate(context.account, instance, requestBy(context.caller)),
    ),
  })),
};
