import {
  type AutoScalingGroup,
  type AutoScalingGroupNamesType,
  paginateDescribeAutoScalingGroups,
} from "@aws-sdk/client-auto-scaling";
import { DescribeNodegroupCommand } from "@aws-sdk/client-eks";
import type { Aws } from "./clients.ts";
import type { EksName } from "./eks-node-group.ts";
import { awsErrorOf } from "./errors.ts";
import { groupTagsOf } from "./tags.ts";

/** A group matches when it has every key. An empty value stands for any. */
export type TagSelector = ReadonlyMap<string, string>;

export interface FoundGroup {
  name: string;
  minSize: number;
  maxSize: number;
  tags: ReadonlyMap<string, string>;
  /** The managed node group that its tags name. */
  eks?: EksName;
}

export async function listGroups(
  aws: Aws,
  input: AutoScalingGroupNamesType,
  abortSignal?: AbortSignal,
): Promise<AutoScalingGroup[]> {
  const found: AutoScalingGroup[] = [];
  const paging = { client: aws.autoScaling, pageSize: 100 };
  for await (const page of paginateDescribeAutoScalingGroups(paging, input, { abortSignal }))
    found.push(...(page.AutoScalingGroups ?? []));
  return found;
}

function foundGroup(asg: AutoScalingGroup): FoundGroup {
  const { AutoScalingGroupName: name = "", MinSize: minSize = 0, MaxSize: maxSize = 0 } = asg;
  const tags = new Map([...groupTagsOf(asg)].map(([key, { value }]) => [key, value]));
  const [cluster, nodeGroup] = [tags.get("eks:cluster-name"), tags.get("eks:nodegroup-name")];
  return {
    name,
    minSize,
    maxSize,
    tags,
    eks: cluster && nodeGroup ? { cluster, name: nodeGroup } : undefined,
  };
}

const matches = (selector: TagSelector, { tags }: FoundGroup): boolean =>
  [...selector].every(([key, value]) => (value === "" ? tags.has(key) : tags.get(key) === value));

/** The groups that match any selector. Rejects unless every page was read. */
export async function findGroups(
  aws: Aws,
  selectors: readonly TagSelector[],
  abortSignal: AbortSignal,
): Promise<FoundGroup[]> {
  const found = new Map<string, FoundGroup>();
  for (const selector of selectors) {
    const Filters = [...selector].map(([key, value]) =>
      value === "" ? { Name: "tag-key", Values: [key] } : { Name: `tag:${key}`, Values: [value] },
    );
    const listed = await listGroups(aws, { Filters, IncludeInstances: false }, abortSignal);
    // Only a group that is being deleted has a status.
    const groups = listed.filter(({ Status }) => !Status).map(foundGroup);
    // Checked again here: taking on another cluster's group would be costly.
    for (const group of groups.filter((one) => matches(selector, one))) found.set(group.name, group);
  }
  return [...found.values()];
}

/** Tags can be copied, so EKS is asked whether the group really is the whole of that node group. */
export async function confirmedEks(aws: Aws, { name, eks }: FoundGroup): Promise<EksName | undefined> {
  if (!eks) return undefined;
  try {
    const command = new DescribeNodegroupCommand({ clusterName: eks.cluster, nodegroupName: eks.name });
    const groups = (await aws.eks.send(command)).nodegroup?.resources?.autoScalingGroups ?? [];
    // While EKS creates a node group, it may not name its Auto Scaling group yet.
    return groups.every((group) => group.name === name) ? eks : undefined;
  } catch (error) {
    if (awsErrorOf(error)?.code === "ResourceNotFoundException") return undefined;
    throw error;
  }
}
