import type { Fleet } from "../account.ts";
import type { Cause, Instance, Registration } from "../ec2/instance.ts";
import type { TemplateSpecification } from "../ec2/templates.ts";
import { invalid } from "../errors.ts";
import type { Activity } from "./activities.ts";
import type { Refresh } from "./refresh.ts";
import type { Schedule } from "./schedules.ts";
import type { GroupConfig, Hook, PoolConfig, Process } from "./schema.ts";

export type HookResult = "CONTINUE" | "ABANDON";

/** One hook's hold on one member. */
export interface HookWait {
  hook: Hook;
  token: string;
  expiresAt: number;
  globalDeadline: number;
}

/** Why a member leaves: for the host, and in words for the activity. */
export interface Removal extends Cause {
  reason: string;
  /** For the activity of a replacement that is launched ahead. */
  launchReason?: string;
}

export interface Member {
  instance: Instance;
  /** Its `LifecycleState`. */
  state: string;
  /** With the version as a number. An attached instance has none. */
  template?: Required<TemplateSpecification>;
  configuration?: string;
  /** The capacity units that it counts for. Undefined where the group counts instances. */
  weight?: number;
  protected: boolean;
  /** Who declared it unhealthy. */
  condemned?: Cause;
  /** That verdict waits for the grace period. */
  inGrace?: boolean;
  inServiceAt?: number;
  /** Set on a member that is to go once its replacement is in service. */
  outgoing?: Removal;
  /** Launched by AZRebalance, so that no scale-in follows until it is in service. */
  balancing?: boolean;
  /** Set once it is on its way out or back to the pool. */
  removal?: Removal;
  /** EKS has cordoned its Node. */
  cordoned?: boolean;
  /** Counts moves, so that the steps of an overtaken one are dropped. */
  moveEpoch: number;
  activity?: Activity;
  waits: HookWait[];
  /** Who abandoned the hook that it last waited on. */
  abandoned?: Cause;
}

export interface Pool {
  config: PoolConfig;
  /** Who last set it up or deleted it, and so asked for its members to be stopped or terminated. */
  caller: string;
  deleting?: boolean;
}

/** The failures of the launches that a group, or its pool, is working on. */
export interface Setbacks {
  failedAt?: number;
  /** These are passed over until every zone has failed or the capacity is reached. */
  soldOut: string[];
}

export interface Group {
  name: string;
  arn: string;
  createdAt: Date;
  config: GroupConfig;
  tags: Map<string, { value: string; propagate: boolean }>;
  hooks: Map<string, Hook>;
  suspended: Set<Process>;
  members: Map<string, Member>;
  pool?: Pool;
  /** Oldest first. */
  activities: Activity[];
  refreshes: Refresh[];
  schedules: Map<string, Schedule>;
  /** What EKS has the group's kubelets register with. */
  registration?: Registration;
  /** Who lowered the size by units for which no member has left yet, oldest first. */
  loweredBy: { caller: string; units: number }[];
  /** Who asked for the group's deletion. */
  deletedBy?: string;
  /** When each condition that the group acts on after a delay was first seen. */
  since: { surplus?: number; unevenZones?: number; refreshHeld?: number; refreshBaking?: number };
  setbacks: { service: Setbacks; pool: Setbacks };
  /** Its zones were changed, or one was out of stock, and they have not been even since. */
  rezoned?: boolean;
  /** The surplus that has already been reported as held by protection. */
  blockedSurplus?: number;
  reviewAt?: number;
}

export function findGroup({ groups }: Fleet, name: string): Group {
  const group = groups.get(name);
  if (!group) throw invalid(`AutoScalingGroup name not found - AutoScalingGroup '${name}' not found`);
  return group;
}

export function findMember(fleet: Fleet, id: string): { group: Group; member: Member } {
  const group = fleet.groups.get(fleet.instances.get(id)?.groupName ?? "");
  const member = group?.members.get(id);
  if (!group || !member) {
    throw invalid(`Instance Id not found - No managed instance found for instance ID: ${id}`);
  }
  return { group, member };
}

/** Each must be in one of `states`, if these are given. */
export function findMembers(group: Group, ids: string[], states?: string[]): Member[] {
  return [...new Set(ids)].map((id) => {
    const member = group.members.get(id);
    if (!member) throw invalid(`The instance ${id} is not part of Auto Scaling group ${group.name}.`);
    if (states && !states.includes(member.state)) {
      throw invalid(`The instance ${id} is not in ${states.join(" or ")}.`);
    }
    return member;
  });
}

export function membersOf(group: Group, test: (member: Member) => boolean = () => true): Member[] {
  return [...group.members.values()].filter(test);
}

export function unitsOf(members: Member[]): number {
  return members.reduce((sum, { weight = 1 }) => sum + weight, 0);
}

export const isInService = ({ state }: Member): boolean => state === "InService";
export const isPooled = ({ state }: Member): boolean => state.startsWith("Warmed:");
export const isWarm = ({ state }: Member): boolean => /^Warmed:(Stopped|Running|Hibernated)$/.test(state);
export const isTerminating = ({ state }: Member): boolean => state.includes("Terminat");
export const isRetained = ({ state }: Member): boolean => state.endsWith(":Retained");

export function countsAsCapacity(member: Member): boolean {
  return !member.outgoing && (isInService(member) || member.state.startsWith("Pending"));
}

export function countsInPool(member: Member): boolean {
  return isPooled(member) && !isTerminating(member) && !isRetained(member);
}

export function isHealthy({ instance, condemned }: Member): boolean {
  return !condemned && instance.state === "running";
}

export function activeRefresh({ refreshes }: Group): Refresh | undefined {
  return refreshes.find(({ endedAt }) => !endedAt);
}

export function tagValues({ tags }: Group): Map<string, string> {
  return new Map([...tags].map(([key, { value }]) => [key, value]));
}

/** The group's zones with the capacity of `members` in each, emptiest first. */
export function zoneUnits({ config }: Group, members: Member[]): [zone: string, units: number][] {
  const counts = new Map(config.AvailabilityZones.map((zone) => [zone, 0]));
  for (const { instance, weight = 1 } of members)
    counts.set(instance.zone, (counts.get(instance.zone) ?? 0) + weight);
  return [...counts].sort(([, a], [, b]) => a - b);
}
