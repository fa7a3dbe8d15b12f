// The true state of the machines, for tests and benchmarks.

import type { Account } from "./account.ts";
import { countsAsCapacity, findGroup, membersOf } from "./autoscaling/group.ts";
import { emptiestZones, launchIn, offersAt } from "./autoscaling/launches.ts";
import { ZONES } from "./catalog.ts";
import { hostnameOf, type Instance, type InstanceState, providerIdOf } from "./ec2/instance.ts";
import { launch } from "./ec2/launch.ts";

export interface InstanceSummary {
  id: string;
  nodeName: string;
  providerId: string;
  zone: string;
  instanceType: string;
  spot: boolean;
  state: InstanceState;
  tags: Record<string, string>;
  /** These are set while it belongs to a group or its pool. */
  group?: string;
  lifecycleState?: string;
  protected?: boolean;
  /** Where its group counts capacity units. */
  weight?: number;
  /** The hooks that it is waiting on. */
  openHooks: string[];
}

export function summarize({ groups }: Account, instance: Instance): InstanceSummary {
  const { id, zone, type, spot, state, tags, groupName = "" } = instance;
  const member = groups.get(groupName)?.members.get(id);
  return {
    id,
    nodeName: hostnameOf(instance),
    providerId: providerIdOf(instance),
    zone,
    instanceType: type.name,
    spot,
    state,
    tags: Object.fromEntries(tags),
    group: member && groupName,
    lifecycleState: member?.state,
    protected: member?.protected,
    weight: member?.weight,
    openHooks: member?.waits.map(({ hook }) => hook.LifecycleHookName) ?? [],
  };
}

/** Either members of a group, made from its template, or instances in none. */
export type BareOptions =
  { group: string } | { instanceType?: string; spot?: boolean; tags?: Record<string, string> };

function addBareMembers(account: Account, name: string, count: number): Instance[] {
  const group = findGroup(account, name);
  const { config } = group;
  const peers = membersOf(group, countsAsCapacity);
  return Array.from({ length: count }, () => {
    const [zone = ""] = emptiestZones(group, peers);
    const member = launchIn(account, group, {
      zone,
      offers: offersAt(account, group, { peers, zone }),
      bare: true,
    });
    const { NewInstancesProtectedFromScaleIn } = config;
    Object.assign(member, {
      state: "InService",
      protected: NewInstancesProtectedFromScaleIn,
      inServiceAt: account.now(),
    });
    peers.push(member);
    config.DesiredCapacity += member.weight ?? 1;
    config.MaxSize = Math.max(config.MaxSize, config.DesiredCapacity);
    return member.instance;
  });
}

export function addBareInstances(account: Account, count: number, options: BareOptions): Instance[] {
  if ("group" in options) return addBareMembers(account, options.group, count);
  const { instanceType = "m5.large", spot, tags = {} } = options;
  const InstanceMarketOptions = spot ? { MarketType: "spot" as const } : undefined;
  const data = { ImageId: "ami-12c6146b", InstanceType: instanceType, InstanceMarketOptions };
  return Array.from({ length: count }, (_, index) =>
    launch(account, {
      data,
      zone: ZONES[index % ZONES.length] ?? "",
      tags: Object.entries(tags),
      bare: true,
    }),
  );
}
