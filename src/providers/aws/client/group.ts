import {
  type AutoScalingGroup,
  DescribeInstanceRefreshesCommand,
  type Instance,
  type InstanceRefresh,
  paginateDescribeWarmPool,
} from "@aws-sdk/client-auto-scaling";
import type { Nodegroup } from "@aws-sdk/client-eks";
import type { Held } from "../../../api/held.ts";
import { type CloudMachine, isManaged, type MachineState, type NodeGroup } from "../../../api/node-group.ts";
import type { CloudGroup } from "../../../inventory/cloud-group.ts";
import { batched } from "../../../runtime/batch.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { shortHash } from "../../../runtime/hash.ts";
import { SECOND } from "../../../runtime/time.ts";
import { withoutRevision } from "../../revision.ts";
import type { Aws } from "./clients.ts";
import { clustersOf } from "./clusters.ts";
import { listGroups } from "./discovery.ts";
import { EksNodeGroups } from "./eks-node-group.ts";
import { isDenied } from "./errors.ts";
import { heldOn, protectionOf } from "./held-tags.ts";
import { type LaunchSettings, LaunchSettingsCache, launchTemplateOf } from "./launch-settings.ts";
import { isUnderWay, RevisionReader } from "./revision.ts";
import { declaredFor, type GroupResources } from "./shape.ts";
import { isEksManaged } from "./tags.ts";
import { weightOf, weightsOf } from "./weights.ts";

export interface AwsGroup extends CloudGroup, GroupResources {
  size: NonNullable<CloudGroup["size"]>;
}

function stateOf(lifecycleState: string): MachineState {
  if (lifecycleState.endsWith(":Retained")) return "aside";
  if (lifecycleState === "InService") return "running";
  if (lifecycleState.startsWith("Pending")) return "starting";
  if (lifecycleState.startsWith("Terminat")) return "leaving";
  if (lifecycleState.startsWith("Warmed:Pending") || lifecycleState.startsWith("Warmed:Terminat")) {
    return "warming";
  }
  return lifecycleState.startsWith("Warmed:") ? "warm" : "aside";
}

function isOutdated(instance: Instance, asg: AutoScalingGroup, launch: LaunchSettings | undefined): boolean {
  if (!launch) return false;
  if (!launchTemplateOf(asg)) return instance.LaunchConfigurationName !== asg.LaunchConfigurationName;
  const { LaunchTemplateId: id, Version: version = "" } = instance.LaunchTemplate ?? {};
  // An override may name a template of its own, and only a numbered version can be compared.
  if (asg.MixedInstancesPolicy?.LaunchTemplate?.Overrides?.some((one) => one.LaunchTemplateSpecification)) {
    return false;
  }
  return id !== launch.templateId || (/^\d+$/.test(version) && version !== launch.version);
}

/** Where the group protects every new instance anyway, protection singles out none of them. */
function isProtectedByOthers(instance: Instance, asg: AutoScalingGroup, ours: Held["protection"]): boolean {
  if (!instance.ProtectedFromScaleIn) return false;
  if (!ours) return !asg.NewInstancesProtectedFromScaleIn;
  return !ours.newInstances && ours.others.includes(instance.InstanceId ?? "");
}

export const isSuspended = (asg: AutoScalingGroup, process: string): boolean =>
  asg.SuspendedProcesses?.some(({ ProcessName }) => ProcessName === process) ?? false;

export const replacesUnhealthy = (asg: AutoScalingGroup): boolean =>
  !["HealthCheck", "ReplaceUnhealthy", "Terminate"].some((process) => isSuspended(asg, process));

/** AWS may launch its replacement first, and protection does not prevent that. */
const isBeingReplaced = ({ LifecycleState, HealthStatus = "" }: Instance, asg: AutoScalingGroup): boolean =>
  LifecycleState === "InService" && HealthStatus.toLowerCase() === "unhealthy" && replacesUnhealthy(asg);

function rolloutOf({ asg, eks, refreshing }: Omit<Reading, "pool">): string | undefined {
  if (eks?.status === "DELETING") return "EKS is deleting the node group";
  if (asg.Status) return "AWS is deleting the Auto Scaling group";
  if (refreshing) return "an instance refresh is under way";
  return eks?.status === "UPDATING" ? "EKS is updating the node group" : undefined;
}

function suspension(asg: AutoScalingGroup, process: string): string | undefined {
  return isSuspended(asg, process) ? `its ${process} process is suspended` : undefined;
}

type Reading = GroupResources & { pool: Instance[]; refreshing: boolean };

/** The two lists are read one after the other. Where they disagree, in service is the safe reading. */
const instancesOf = (asg: AutoScalingGroup, pool: Instance[]): Instance[] => [
  ...new Map([...pool, ...(asg.Instances ?? [])].map((one) => [one.InstanceId, one])).values(),
];

function interpret({ pool, refreshing, ...reading }: Reading, ours: Held["protection"]): AwsGroup {
  const { asg, eks, launch } = reading;
  const weights = weightsOf(asg, launch);
  const machineOf = (instance: Instance): CloudMachine => {
    const { InstanceId: id = "", AvailabilityZone: zone = "", LifecycleState: cloudState = "" } = instance;
    return {
      id,
      providerId: `aws:///${zone}/${id}`,
      zone,
      ...(isBeingReplaced(instance, asg)
        ? { state: "leaving", cloudState: "Unhealthy" }
        : { state: stateOf(cloudState), cloudState }),
      inLaunchHook: /^Pending:(Wait|Proceed)$/.test(cloudState) || undefined,
      shutDown: cloudState === "Warmed:Stopped" || undefined,
      leavingPool: cloudState.startsWith("Warmed:Terminat") || undefined,
      weight: weights && weightOf(instance, asg),
      instanceType: instance.InstanceType,
      outdated: isOutdated(instance, asg, launch) || undefined,
      pinned: isProtectedByOthers(instance, asg, ours) || undefined,
    };
  };
  const rollout = rolloutOf({ ...reading, refreshing });
  const deleting = eks?.status === "DELETING" || Boolean(asg.Status);
  return {
    ...reading,
    rollout,
    deleting,
    clusters: clustersOf(asg, eks, launch?.userData),
    onDemandBase: asg.MixedInstancesPolicy?.InstancesDistribution?.OnDemandBaseCapacity,
    machines: instancesOf(asg, pool).map(machineOf),
    zones: [...(asg.AvailabilityZones ?? [])].sort(),
    zoneLabels: Object.fromEntries(
      (asg.AvailabilityZones ?? []).map((zone) => [zone, { "topology.ebs.csi.aws.com/zone": zone }]),
    ),
    shapeKey: shortHash(JSON.stringify([launch?.key, declaredFor(reading)]), 16),
    revision: launch?.key,
    versionOwner: eks || isEksManaged(asg) ? "EKS" : undefined,
    size: { desired: asg.DesiredCapacity ?? 0, min: asg.MinSize ?? 0, max: asg.MaxSize ?? 0, weights },
    trimsItself: !ours && !asg.NewInstancesProtectedFromScaleIn,
    replacesSpot: eks !== undefined || asg.CapacityRebalance === true,
    rebalancesZones: !isSuspended(asg, "AZRebalance"),
    cannotGrow: deleting ? rollout : suspension(asg, "Launch"),
    cannotShrink: suspension(asg, "Terminate") ?? rollout,
  };
}

/** Protection would block a refresh, and a refresh replaces the members of a pool. */
const mustKnowRefresh = ({ status }: NodeGroup, asg: AutoScalingGroup): boolean =>
  Boolean(asg.WarmPoolConfiguration || asg.NewInstancesProtectedFromScaleIn || status?.held);

const REFRESH_FRESH_MS = 40 * SECOND;

/** Reads the Auto Scaling group behind a NodeGroup. Groups that are read together share one call. */
export class GroupReader {
  readonly #aws: Aws;
  readonly #launchSettings: LaunchSettingsCache;
  readonly #nodeGroups: EksNodeGroups;
  readonly #revisions: RevisionReader;
  readonly #describe: (name: string) => Promise<AutoScalingGroup | undefined>;

  constructor(aws: Aws) {
    this.#aws = aws;
    this.#launchSettings = new LaunchSettingsCache(aws);
    this.#nodeGroups = new EksNodeGroups(aws);
    this.#revisions = new RevisionReader(aws);
    this.#describe = batched({ waitMs: 10, maxKeys: 100, fetch: (names) => this.#describeAll(names) });
  }

  async read(group: NodeGroup): Promise<AwsGroup> {
    const { autoScalingGroup, eksNodeGroup } = group.spec.aws ?? {};
    const named = eksNodeGroup && (await this.#nodeGroups.of(eksNodeGroup));
    const name = autoScalingGroup ?? groupBehind(named);
    const asg = await this.#describe(name);
    if (!asg) {
      const fix = "Create it, or check its name and the controller's AWS region and account.";
      throw new TerminalError("NotFound", `There is no Auto Scaling group "${name}". ${fix}`);
    }
    const eks = eksNodeGroup && (await this.#nodeGroups.of(eksNodeGroup, asg));
    // A group that is only tagged needs no more permissions than that takes.
    const managed = isManaged(group);
    if (managed && group.spec.renewal) return this.#readForRenewal(group, { name, asg, eks });
    const [pool, launch, refreshing] = await Promise.all([
      this.#poolMembers(asg),
      managed ? this.#launchSettings.of(asg) : undefined,
      managed || group.status?.held ? this.#isRefreshing(group, asg) : this.#isRefreshingIfTagged(group, asg),
    ]);
    return this.#interpret(group, { name, asg, eks, launch, pool, refreshing });
  }

  /** A roll must see an instance refresh at once. A look-up that fails stops the roll, and no scaling. */
  async #readForRenewal(group: NodeGroup, resources: GroupResources): Promise<AwsGroup> {
    const { asg } = resources;
    const failures: unknown[] = [];
    const [pool, launch, refresh] = await Promise.all([
      this.#poolMembers(asg),
      this.#launchSettings.of(asg).catch((error) => {
        failures.push(error);
        return this.#launchSettings.lastOf(asg) ?? Promise.reject(error);
      }),
      this.#latestRefresh(asg).catch((error) => {
        if (mustKnowRefresh(group, asg)) throw error;
        return void failures.push(error);
      }),
    ]);
    const refreshing = isUnderWay(refresh);
    const cloud = await this.#interpret(group, { ...resources, launch, pool, refreshing });
    if (failures.length > 0) return withoutRevision(cloud, failures[0]);
    if (cloud.versionOwner) return cloud;
    return this.#revisions.addTo(cloud, { instances: instancesOf(cloud.asg, pool), refresh });
  }

  async #interpret(group: NodeGroup, first: Reading): Promise<AwsGroup> {
    const { name, asg, pool } = first;
    // A member that was drawn into service between the two reads is in neither.
    const latest = pool.length < (asg.WarmPoolSize ?? 0) ? await this.#describe(name) : undefined;
    const reading = { ...first, asg: latest ?? asg };
    return interpret(reading, protectionOf(reading.asg, group));
  }

  async #describeAll(names: string[]): Promise<Map<string, AutoScalingGroup>> {
    const groups = await listGroups(this.#aws, { AutoScalingGroupNames: names });
    return new Map(groups.map((asg) => [asg.AutoScalingGroupName ?? "", asg]));
  }

  async #poolMembers({ AutoScalingGroupName, WarmPoolConfiguration }: AutoScalingGroup): Promise<Instance[]> {
    if (!WarmPoolConfiguration) return [];
    const members: Instance[] = [];
    const paging = { client: this.#aws.autoScaling, pageSize: 50 };
    for await (const page of paginateDescribeWarmPool(paging, { AutoScalingGroupName })) {
      members.push(...(page.Instances ?? []));
    }
    return members;
  }

  /** We may be about to release what the tags record. A role that may not ask could not do that either. */
  async #isRefreshingIfTagged(group: NodeGroup, asg: AutoScalingGroup): Promise<boolean> {
    if (!heldOn(asg)) return false;
    return this.#isRefreshing(group, asg).catch((error) => !isDenied(error) && Promise.reject(error));
  }

  /** The one under way, or else the latest. */
  async #latestRefresh({ AutoScalingGroupName }: AutoScalingGroup): Promise<InstanceRefresh | undefined> {
    const command = new DescribeInstanceRefreshesCommand({ AutoScalingGroupName, MaxRecords: 5 });
    const { InstanceRefreshes = [] } = await this.#aws.autoScaling.send(command);
    return InstanceRefreshes.find(isUnderWay) ?? InstanceRefreshes[0];
  }

  /** Where a refresh could change nothing that we do, the answer may be a little old, or missing. */
  async #isRefreshing(group: NodeGroup, asg: AutoScalingGroup): Promise<boolean> {
    const { AutoScalingGroupName, Instances = [], DesiredCapacity } = asg;
    const read = (): Promise<boolean> => this.#latestRefresh(asg).then(isUnderWay);
    if (mustKnowRefresh(group, asg)) return read();
    const seen = [group.metadata.generation, DesiredCapacity, Instances.map((one) => one.InstanceId).sort()];
    const key = `autoscaling:DescribeInstanceRefreshes ${AutoScalingGroupName} ${seen}`;
    return this.#aws.cache.get(key, REFRESH_FRESH_MS, () => read().catch(() => false));
  }
}

function groupBehind(eks: Nodegroup | undefined): string {
  const names = eks?.resources?.autoScalingGroups?.flatMap(({ name }) => name ?? []) ?? [];
  const subject = `EKS node group "${eks?.nodegroupName}" (${eks?.status})`;
  if (names.length > 1) {
    const fix = "Give each a NodeGroup of its own, with spec.aws.autoScalingGroup.";
    throw new TerminalError(
      "SeveralGroups",
      `${subject} has the Auto Scaling groups ${names.join(", ")}. ${fix}`,
    );
  }
  if (names[0]) return names[0];
  throw new TerminalError("NotFound", `${subject} has no Auto Scaling group yet. Wait for EKS to create it.`);
}
