import { type CloudMachine, isManaged, type NodeGroup } from "../../api/node-group.ts";
import { type AwsGroup, GroupReader } from "../../cloud/aws/group.ts";
import { InstanceDetails } from "../../cloud/aws/instance-details.ts";
import { powerOf } from "../../cloud/aws/power.ts";
import { shapeOf } from "../../cloud/aws/shape.ts";
import { isNodeReady, nodeOf } from "../../inventory/inventory.ts";
import type { Term } from "../context.ts";
import type { GroupDriver, Step } from "../groups/driver.ts";
import { account } from "./accounting.ts";
import { releaseDeleted } from "./deletion.ts";
import { HeldStep } from "./held.ts";
import { HookStep } from "./hooks.ts";
import { protectionStep } from "./protection.ts";
import { resize } from "./resize.ts";
import { soleSizerStep } from "./sole-sizer.ts";
import { WarmPoolStep } from "./warm-pool.ts";

/** Whether EC2 may know something of a machine with no Node that bears on what we do with it. */
function isPuzzling({ status }: NodeGroup, cache: Term["cache"]): (machine: CloudMachine) => boolean {
  const stored = new Map(status?.machines?.map((one) => [one.id, one]));
  const always = !status?.cloudGroup || cache.unidentifiedNodes().length > 0;
  const isOld = (id: string): boolean =>
    stored.has(id) ? !stored.get(id)?.seenLaunching : Boolean(status?.joinedIds?.includes(id));
  return (machine) => !nodeOf(machine, cache) && (always || isOld(machine.id));
}

/** `more` are the steps of other features, such as tags. */
export function awsDriver({ aws, cache }: Term, more: Step<AwsGroup>[]): GroupDriver<AwsGroup> {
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
