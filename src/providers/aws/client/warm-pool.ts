import { DeleteWarmPoolCommand, PutWarmPoolCommand } from "@aws-sdk/client-auto-scaling";
import { UpdateNodegroupConfigCommand, type WarmPoolConfig } from "@aws-sdk/client-eks";
import type { NodeGroupSpec } from "../../../api/node-group-spec.ts";
import type { Aws } from "./clients.ts";
import { awsErrorOf } from "./errors.ts";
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

export function hasPool(cloud: AwsGroup, wanted: PoolSettings): boolean {
  const pool = poolOf(cloud);
  const unlimited = cloud.eks ? cloud.asg.MaxSize : undefined;
  return (
    pool?.minSize === wanted.minSize &&
    (pool.maxPreparedCapacity ?? unlimited) === (wanted.maxPreparedCapacity ?? unlimited) &&
    pool.state === wanted.state &&
    pool.reuseOnScaleIn === wanted.reuseOnScaleIn
  );
}

/** EKS would undo a change made behind its back, so a managed group's pool goes through EKS. */
async function updateThroughEks(aws: Aws, { eks }: AwsGroup, warmPoolConfig: WarmPoolConfig): Promise<void> {
  const { clusterName, nodegroupName } = eks ?? {};
  await aws.eks.send(new UpdateNodegroupConfigCommand({ clusterName, nodegroupName, warmPoolConfig }));
}

export async function putPool(aws: Aws, cloud: AwsGroup, settings: PoolSettings): Promise<void> {
  const { minSize, maxPreparedCapacity, state, reuseOnScaleIn } = settings;
  if (cloud.eks) {
    const poolState = state.toUpperCase() as WarmPoolConfig["poolState"];
    // EKS keeps a value that is left out, and documents none that clears it. The group's maximum does the same.
    const reset = poolOf(cloud)?.maxPreparedCapacity === undefined ? undefined : cloud.asg.MaxSize;
    const config = {
      minSize,
      maxGroupPreparedCapacity: maxPreparedCapacity ?? reset,
      poolState,
      reuseOnScaleIn,
    };
    return updateThroughEks(aws, cloud, { enabled: true, ...config });
  }
  await aws.autoScaling.send(
    new PutWarmPoolCommand({
      AutoScalingGroupName: cloud.name,
      MinSize: minSize,
      MaxGroupPreparedCapacity: maxPreparedCapacity ?? UNLIMITED,
      PoolState: state,
      InstanceReusePolicy: { ReuseOnScaleIn: reuseOnScaleIn },
    }),
  );
}

/**
 * Takes the next step toward deleting the pool, and is true once AWS has accepted the deletion. It may refuse
 * that while the pool has members, and forcing it would skip the hook under which they are drained.
 */
export async function deletePool(aws: Aws, cloud: AwsGroup, pool: PoolSettings): Promise<boolean> {
  const empty = { ...pool, minSize: 0, maxPreparedCapacity: 0, reuseOnScaleIn: false };
  if (cloud.eks) return updateThroughEks(aws, cloud, { enabled: false }).then(() => true);
  if (!hasPool(cloud, empty)) return putPool(aws, cloud, empty).then(() => false);
  if (cloud.machines.some(({ cloudState }) => cloudState.startsWith("Warmed:"))) return false;
  try {
    await aws.autoScaling.send(new DeleteWarmPoolCommand({ AutoScalingGroupName: cloud.name }));
    return true;
  } catch (error) {
    if (/^(ResourceInUse|ScalingActivityInProgress)$/.test(awsErrorOf(error)?.code ?? "")) return false;
    throw error;
  }
}
