import { type CloudMachine, isManaged, type NodeGroup } from "../../api/node-group.ts";
import { type AwsGroup, GroupReader } from "./client/group.ts";
import { InstanceDetails } from "./client/instance-details.ts";
import { powerOf } from "./client/power.ts";
import { shapeOf } from "./client/shape.ts";
import { isNodeReady, nodeOf } from "../../inventory/inventory.ts";
import type { LeaderContext } from "../context.ts";
import type { Provider, Step } from "../provider.ts";
import { account } from "./asg/accounting.ts";
import { releaseDeleted } from "./asg/deletion.ts";
import { HeldStep } from "./asg/held.ts";
import { HookStep } from "./asg/hooks.ts";
import { protectionStep } from "./asg/protection.ts";
import { resize } from "./asg/resize.ts";
import { soleSizerStep } from "./asg/sole-sizer.ts";
import { WarmPoolStep } from "./asg/warm-pool.ts";

/** Whether EC2 may know something of a machine with no Node that bears on what we do with it. */
function isPuzzling({ status }: NodeGroup, cache: LeaderContext["cache"]): (machine: CloudMachine) => boolean {
  const stored = new Map(status?.machines?.map((one) => [one.id, one]));
  const always = !status?.cloudGroup || cache.unidentifiedNodes().length > 0;
  const isOld = (id: string): boolean =>
    stored.has(id) ? !stored.get(id)?.seenLaunching : Boolean(status?.joinedIds?.includes(id));
  return (machine) => !nodeOf(machine, cache) && (always || isOld(machine.id));
}

/** `more` are the steps of other features, such as tags. */
export function awsProvider({ aws, cache }: LeaderContext, more: Step<AwsGroup>[]): Provider<AwsGroup> {
  const reader = new GroupReader(aws);
  const details = new InstanceDetails(aws);
  const hookStep = new HookStep();
  return {
    async read(group) {
      const cloud = await reader.read(group);
      return isManaged(group) ? details.addTo(cloud, isPuzzling(group, cache)) : cloud;
    },
    shape: (cloud) => shapeOf(aws, cloud),
    account,
    resize: (pass) => resize(pass, reader),
    steps: [new HeldStep(), hookStep, new WarmPoolStep(), protectionStep, soleSizerStep, ...more],
    power: (machines) => powerOf(aws, machines, (id) => cache.nodesOfMachine(id).some(isNodeReady)),
    release: (pass) => releaseDeleted(pass, hookStep),
  };
}
