import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { DescribeNodegroupCommand, type Nodegroup } from "@aws-sdk/client-eks";
import { TerminalError } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";
import { awsErrorOf } from "./errors.ts";
import { launchTemplateOf } from "./launch-settings.ts";

const FRESH_MS = 10 * SECOND;

export interface EksName {
  cluster: string;
  name: string;
}

async function describe(aws: Aws, { cluster, name }: EksName): Promise<Nodegroup> {
  try {
    const command = new DescribeNodegroupCommand({ clusterName: cluster, nodegroupName: name });
    return (await aws.eks.send(command)).nodegroup ?? { nodegroupName: name };
  } catch (error) {
    if (awsErrorOf(error)?.code !== "ResourceNotFoundException") throw error;
    const message = `EKS cluster "${cluster}" has no node group "${name}". Create it, or check spec.aws.eksNodeGroup and the controller's AWS region.`;
    throw new TerminalError("NotFound", message, { cause: error });
  }
}

/** EKS has no call for several node groups, so each answer is kept briefly. Any write of ours to EKS drops them. */
export class EksNodeGroups {
  readonly #aws: Aws;
  readonly #lastSeen = new Map<string, string>();

  constructor(aws: Aws) {
    this.#aws = aws;
  }

  /** Pass `asg` once it is read: an update or a deletion shows there first, and calls for a new answer. */
  of(group: EksName, asg?: AutoScalingGroup): Promise<Nodegroup> {
    const key = `eks:DescribeNodegroup ${group.cluster}/${group.name}/`;
    if (asg) {
      const { MinSize, MaxSize, DesiredCapacity, Status, WarmPoolConfiguration: pool } = asg;
      const seen = JSON.stringify([MinSize, MaxSize, DesiredCapacity, Status, pool, launchTemplateOf(asg)]);
      if (seen !== (this.#lastSeen.get(key) ?? seen)) this.#aws.cache.forget(key);
      this.#lastSeen.set(key, seen);
    }
    return this.#aws.cache.get(key, FRESH_MS, () => describe(this.#aws, group));
  }
}
