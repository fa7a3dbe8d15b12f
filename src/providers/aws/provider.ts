import { CONDITIONS } from "../../api/conditions.ts";
import { type CloudMachine, isManaged, type NodeGroup } from "../../api/node-group.ts";
import { isNodeReady, nodeOf } from "../../inventory/inventory.ts";
import type { Provider } from "../provider.ts";
import { account } from "./asg/accounting.ts";
import { releaseDeleted } from "./asg/deletion.ts";
import { externalScalingReconciler, isResizedByOthers } from "./asg/external-scaling.ts";
import { heldReconciler } from "./asg/held.ts";
import { HookReconciler } from "./asg/hooks.ts";
import { poolRenewalReconciler } from "./asg/pool-renewal.ts";
import { planProtection } from "./asg/protection.ts";
import { resize } from "./asg/resize.ts";
import { WarmPoolReconciler } from "./asg/warm-pool.ts";
import type { Aws } from "./client/clients.ts";
import { type AwsGroup, GroupReader } from "./client/group.ts";
import { InstanceDetails } from "./client/instance-details.ts";
import { powerOf } from "./client/power.ts";
import { awsPrices } from "./client/prices.ts";
import { shapeOf } from "./client/shape.ts";
import type { AwsContext } from "./context.ts";
import { type TagSettings, tagReconciler } from "./tags/reconciler.ts";

/** Whether to ask EC2 about a machine that has no Node. */
function needsDetails({ status }: NodeGroup, { cache }: AwsContext): (machine: CloudMachine) => boolean {
  const stored = new Map(status?.machines?.map((one) => [one.id, one]));
  const always = !status?.cloudGroup || cache.unidentifiedNodes().length > 0;
  const isOld = (id: string): boolean =>
    stored.has(id) ? !stored.get(id)?.seenLaunching : Boolean(status?.joinedIds?.includes(id));
  return (machine) => !nodeOf(machine, cache) && (always || isOld(machine.id));
}

export function awsProvider(
  leader: Omit<AwsContext, "aws">,
  aws: Aws,
  tags: TagSettings,
): Provider<AwsGroup> {
  const context = { ...leader, aws };
  const reader = new GroupReader(aws);
  const details = new InstanceDetails(aws);
  const hooks = new HookReconciler(context);
  return {
    async read(group) {
      const read = await reader.read(group);
      const cloud = { ...read, resizedByOthers: isResizedByOthers(group, read) };
      return isManaged(group) ? details.addTo(cloud, needsDetails(group, context)) : cloud;
    },
    shape: (cloud) => shapeOf(aws, cloud),
    prices: awsPrices(aws),
    settle: (state, ledger) => account(aws, state, ledger),
    resize: async (state) => resize({ ...context, reader }, state),
    subReconcilers: [
      heldReconciler(context),
      hooks,
      poolRenewalReconciler(context),
      new WarmPoolReconciler(context),
      { condition: CONDITIONS.protection, plan: (state) => planProtection(context, state) },
      externalScalingReconciler,
      tagReconciler(context, tags),
    ],
    keepWaiting: (group, timings) => hooks.keepWaiting(group, timings),
    power: (machines) => powerOf(aws, machines, (id) => context.cache.nodesOfMachine(id).some(isNodeReady)),
    release: async () => releaseDeleted(context, hooks),
  };
}
