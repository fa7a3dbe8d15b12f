import { expect, test, vi } from "vitest";
import { group } from "../../src/inventory/testing/machines.ts";
import { directAccess } from "../../src/providers/access.ts";
import { Aws } from "../../src/providers/aws/client/clients.ts";
import { GroupReader } from "../../src/providers/aws/client/group.ts";
import { silentLog } from "../../src/runtime/log.ts";
import { startBareAws } from "../support/simulated-aws.ts";

test("a member that leaves the pool between the two listings is still read", async () => {
  const { aws, workers, membersIn } = await startBareAws();
  const named = { AutoScalingGroupName: "workers" };
  await workers({ size: 0, max: 1 });
  await aws.call("autoscaling", "PutWarmPool", named);
  const [{ id }] = await membersIn("Warmed:Stopped", 1);
  aws.settings.beforeCall = async ({ action }) => {
    if (!action.endsWith("DescribeWarmPool")) return;
    await aws.call("autoscaling", "SetDesiredCapacity", { ...named, DesiredCapacity: 1 });
    await membersIn("InService", 1);
  };

  for (const [name, value] of Object.entries(aws.env)) vi.stubEnv(name, value);
  const { machines } = await new GroupReader(new Aws(directAccess(silentLog))).read(group());
  expect(machines).toMatchObject([{ id, state: "running" }]);
});
