import { DeleteWarmPoolCommand, PutWarmPoolCommand } from "@aws-sdk/client-auto-scaling";
import { UpdateNodegroupConfigCommand, type WarmPoolConfig } from "@aws-sdk/client-eks";
import type { NodeGroupSpec } from "../../api/node-group-spec.ts";
import type { Aws } from "./clients.ts";
import type { AwsGroup } from "./group.ts";

export type PoolSettings = NonNullable<NonNullable<NodeGroupSpec["aws"]>["warmPool"]>;

/** AWS's way to say "as many as the group's maximum". */
const UNLIMITED = -1;

/** The pool as it stands, whoever made it. */
export function poolOf({ asg }: Pick<AwsGroup, "asg">): PoolSettings | undefined {
  const pool = asg.WarmPoolConfiguration;
  if (!pool || pool.Status === "PendingDelete") return undefined;
  const { MinSize = 0, MaxGroupPreparedCapacity = UNLIMITED, PoolState = "Stopped" } = pool;
  return {
    minSize: MinSize,
    maxPreparedCapacity: MaxGroupPreparedCapacity === UNLIMITED ? undefined : MaxGroupPreparedCapacity,
    state: PoolState,
    reuseOnScaleIn: pool.InstanceReusePolicy?.ReuseOnScaleIn ?? false,
  };
}

export const isSamePool = (a: PoolSettings | undefined, b: PoolSettings): boolean =>
  a?.minSize === b.minSize &&
  a.maxPreparedCapacity === b.maxPreparedCapacity &&
  a.state === b.state &&
  a.reuseOnScaleIn === b.reuseOnScaleIn;

/** EKS would undo a change made behind its back, so a managed group's pool goes through EKS. */
async function updateThroughEks(aws: Aws, { eks }: AwsGroup, warmPoolConfig: WarmPoolConfig): Promise<void> {
  const { clusterName, nodegroupName } = eks ?? {};
  await aws.eks.send(new UpdateNodegroupConfigCommand({ clusterName, nodegroupName, warmPoolConfig }));
}

export async function putPool(aws: Aws, cloud: AwsGroup, settings: PoolSettings): Promise<void> {
  const { minSize, maxPreparedCapacity = UNLIMITED, state, reuseOnScaleIn } = settings;
  if (cloud.eks) {
    const poolState = state.toUpperCase() as WarmPoolConfig["poolState"];
    const config = { minSize, maxGroupPreparedCapacity: maxPreparedCapacity, poolState, reuseOnScaleIn };
    return updateThroughEks(aws, cloud, { enabled: true, ...config });
  }
  await aws.autoScaling.send(
    new PutWarmPoolCommand({
      AutoScalingGroupName: cloud.name,
      MinSize: minSize,
      MaxGroupPreparedCapacity: maxPreparedCapacity,
      PoolState: state,
      InstanceReusePolicy: { ReuseOnScaleIn: reuseOnScaleIn },
    }),
  );
}

export async function deletePool(aws: Aws, cloud: AwsGroup): Promise<void> {
  if (cloud.eks) await updateThroughEks(aws, cloud, { enabled: false });
  else await aws.autoScaling.send(new DeleteWarmPoolCommand({ AutoScalingGroupName: cloud.name }));
}
