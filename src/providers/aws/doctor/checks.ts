// Reads the Auto Scaling groups behind the cluster's Nodes and NodeGroups, as the controller would.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { isSized, type NodeGroup } from "../../../api/node-group.ts";
import type { Pod } from "../../../api/objects.ts";
import { isWorkload } from "../../../api/pods.ts";
import { parseProviderId } from "../../../api/provider-id.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { messageOf } from "../../../runtime/errors.ts";
import type { Values } from "../../../runtime/settings.ts";
import type { CloudAccess } from "../../access.ts";
import {
  about,
  type CheckContext,
  type CloudCheck,
  CloudReads,
  type Finding,
  noRevision,
  priceFindings,
} from "../../checks.ts";
import {
  handlesInterruptions,
  type Installation,
  isFound,
  type Program,
  settingOf,
} from "../../installation.ts";
import { Aws } from "../client/clients.ts";
import { describeInstances } from "../client/describe-instances.ts";
import { listGroups } from "../client/discovery.ts";
import { type AwsGroup, GroupReader } from "../client/group.ts";
import { describeHooks } from "../client/hooks.ts";
import { latestLaunchFailure } from "../client/launch-failures.ts";
import { LaunchSettingsCache } from "../client/launch-settings.ts";
import { showsTagsInMetadata } from "../client/metadata-tags.ts";
import { awsPrices } from "../client/prices.ts";
import { shapeOf } from "../client/shape.ts";
import { isEksManaged } from "../client/tags.ts";
import { readsQueue } from "../handler-mode.ts";
import { awsSettings } from "../settings.ts";
import {
  checkBootGate,
  checkClusterTag,
  checkHooks,
  clusterTagOf,
  type DrainNeeds,
  subjectOf,
} from "./auto-scaling-group.ts";

type Context = CheckContext & { aws: Aws };

const FIXES = {
  credentials:
    "Check the credentials and the region that this command runs with. In the cluster they come from IRSA or Pod Identity.",
  permissions: "examples/iam has the policy for each feature, and for this command.",
};
const DEFAULT_DRAIN_SECONDS = 120;
const AT_ONCE = 4;

const firstSetting = (programs: Program[], flag: string): string | undefined =>
  programs.map((program) => settingOf(program, flag)).find(Boolean);

function drainNeeds({ agents, controllers }: Installation, pods: Pod[]): DrainNeeds {
  const setting = (flag: string): number => Number(firstSetting([...agents, ...controllers], flag));
  const graceOf = (pod: Pod): number => pod.spec?.terminationGracePeriodSeconds ?? 0;
  const allowed = setting("node-termination-grace-period") || DEFAULT_DRAIN_SECONDS;
  const ownGraces = !(setting("pod-termination-grace-period") >= 0);
  const [slowest] = pods
    .filter((pod) => ownGraces && graceOf(pod) > allowed)
    .sort((a, b) => graceOf(b) - graceOf(a));
  return {
    seconds: slowest ? graceOf(slowest) : allowed,
    because: slowest
      ? `the grace period of pod ${slowest.metadata.namespace}/${slowest.metadata.name}`
      : "--node-termination-grace-period",
    agentHook: firstSetting(agents, "complete-lifecycle-hook"),
    queue: controllers.some(readsQueue),
    heartbeats: Number(firstSetting(controllers.filter(readsQueue), "heartbeat-interval")) > 0,
  };
}

async function groupsWithNodes({ aws, cache }: Context): Promise<AutoScalingGroup[]> {
  return (await listGroups(aws, {})).filter(({ Instances = [] }) =>
    Instances.some(({ InstanceId = "" }) => cache.nodesOfMachine(InstanceId).length > 0),
  );
}

/** Makes the read calls that this NodeGroup leads to. */
async function readNodeGroup(aws: Aws, reads: CloudReads, group: NodeGroup): Promise<AwsGroup | undefined> {
  const subject = `group ${group.metadata.name}`;
  const cloud = await reads.attempt(subject, () => new GroupReader(aws).read(group));
  if (cloud && isSized(group))
    await reads.attempt(subject, () => latestLaunchFailure(aws, cloud.name, aws.clock.now()));
  if (cloud && group.spec.autoscaling) await reads.attempt(subject, () => shapeOf(aws, cloud));
  return cloud;
}

async function checkGroup(
  context: Context,
  reads: CloudReads,
  asg: AutoScalingGroup,
  group?: NodeGroup,
): Promise<Finding[]> {
  const { aws, cache, installation, clusterName } = context;
  const launchSettings = new LaunchSettingsCache(aws);
  // A group that is only drained needs no right to read its launch template.
  const tagsInMetadata = await showsTagsInMetadata(aws, launchSettings, asg).catch(() => undefined);
  const findings = [checkClusterTag(asg, clusterTagOf(asg, clusterName), tagsInMetadata)];
  if (isEksManaged(asg)) return findings;
  if (handlesInterruptions(installation)) {
    const hooks = await reads.attempt(subjectOf(asg), () =>
      describeHooks(aws, asg.AutoScalingGroupName ?? ""),
    );
    const pods = (asg.Instances ?? [])
      .flatMap(({ InstanceId = "" }) => cache.nodesOfMachine(InstanceId))
      .flatMap(({ metadata }) => cache.podsOn(metadata.name).filter(isWorkload));
    if (hooks) findings.push(checkHooks(asg, hooks, drainNeeds(installation, pods)));
  }
  if (asg.WarmPoolConfiguration || group?.spec.aws?.warmPool) {
    const launch = await reads.attempt(subjectOf(asg), () => launchSettings.of(asg));
    if (launch) findings.push(checkBootGate(asg, launch.userData));
  }
  return findings;
}

const WITHOUT: Record<string, string> = {
  "ec2:DescribeAvailabilityZones": "a zone's id is known only once a Node there has it",
  "ec2:DescribeImages": "a new node's system and disk are guessed from its launch template",
  "ec2:GetInstanceTypesFromInstanceRequirements": "a new node is taken to have only the group's minimums",
  "ec2:GetInstanceMetadataDefaults": "only a group's instances tell whether their metadata shows tags",
};

const optionalReads = ({ cache }: Aws): Finding[] =>
  [...cache.denied].map((action) =>
    about("permissions", "AWS").warning(
      `AWS denied ${action}. Without it, ${WITHOUT[action] ?? "nodetide knows less"}.`,
      `Allow ${action}, as the policies in examples/iam do.`,
    ),
  );

/** One price of each kind, as every group needs the same two actions. */
async function checkPrices(aws: Aws, groups: NodeGroup[], cloud: AwsGroup | undefined): Promise<Finding[]> {
  const source = awsPrices(aws);
  const [zone] = cloud?.zones ?? [];
  const failures: string[] = [];
  for (const lifecycle of ["on-demand", "spot"] as const) {
    if (!cloud || !zone) break;
    await source
      .listPrice(cloud, { instanceType: "m5.large", zone, lifecycle }, false)
      .catch((error) => failures.push(messageOf(error)));
  }
  const fix =
    "examples/iam/scaling.json allows the reads. Where AWS cannot give prices, give your own with --prices.";
  return priceFindings("AWS", groups, failures, fix);
}

async function checkAws(context: Context): Promise<Finding[]> {
  const { aws, cache, installation } = context;
  const groups = cache.groups.list().filter(({ spec }) => spec.aws);
  const machine = cache.nodes
    .list()
    .map(({ spec }) => parseProviderId(spec?.providerID))
    .find((id) => id?.cloud === "aws");
  if (!machine && groups.length === 0 && !installation.controllers.some(readsQueue)) return [];

  const reads = new CloudReads("AWS", FIXES);
  const withNodes = (await reads.attempt("AWS", () => groupsWithNodes(context))) ?? [];
  const byName = new Map<string | undefined, [AutoScalingGroup, NodeGroup?]>(
    withNodes.map((asg) => [asg.AutoScalingGroupName, [asg]]),
  );
  const agentsAlone = isFound(installation) && installation.controllers.length === 0;
  if (machine && !agentsAlone) await reads.attempt("AWS", () => describeInstances(aws, [machine.id]));
  const findings: Finding[] = [];
  let sized: AwsGroup | undefined;
  await eachOf(groups, AT_ONCE, async (group) => {
    const cloud = await readNodeGroup(aws, reads, group);
    if (cloud) byName.set(cloud.name, [cloud.asg, group]);
    if (isSized(group)) sized ??= cloud;
    if (cloud?.whyNoRevision && group.spec.renewal?.outdated)
      findings.push(
        noRevision(group.metadata.name, cloud.whyNoRevision, "examples/iam/renewal.json has the policy."),
      );
  });
  await eachOf([...byName.values()], AT_ONCE, async ([asg, group]) =>
    findings.push(...(await checkGroup(context, reads, asg, group))),
  );
  findings.push(...(await checkPrices(aws, groups, sized)));
  // The agent needs no credentials, so a lack of them only hides the groups from this command.
  const softened = (finding: Finding): Finding =>
    agentsAlone && finding.severity === "error" ? { ...finding, severity: "skipped" } : finding;
  return [...reads.findings().map(softened), ...optionalReads(aws), ...findings];
}

export const settings = awsSettings;

export function setUp(flags: Values<typeof settings>, access: CloudAccess): CloudCheck {
  const aws = new Aws(access, { region: flags.awsRegion, endpoint: flags.awsEndpoint });
  return (context) => checkAws({ ...context, aws });
}
