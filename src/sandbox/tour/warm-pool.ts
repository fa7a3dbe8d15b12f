import { LABELS } from "../../api/marks.ts";
import type { NodeGroupStatus } from "../../api/node-group.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import { SECOND } from "../../runtime/time.ts";
import { createAutoScalingGroup } from "../auto-scaling-groups.ts";
import { deployment, nodeGroup } from "../manifests.ts";
import { gatedUserData } from "../samples.ts";
import type { Chapter, Stage } from "./stage.ts";

const GROUP = "video";

const SPEC = {
  aws: { autoScalingGroup: GROUP, warmPool: { maxPreparedCapacity: 2, reuseOnScaleIn: true } },
  autoscaling: { minSize: 1, maxSize: 2, scaleDownAfter: "2s" },
};

/** Each pod needs a node of its own. */
const run = (stage: Stage, replicas: number): Promise<void> =>
  stage.apply(deployment(GROUP, { replicas, cpu: "1200m", nodeSelector: { [LABELS.nodeGroup]: GROUP } }));

function untilGroupHas(stage: Stage, ready: number, warm: number): Promise<NodeGroupStatus> {
  return stage.until(`${ready} Ready and ${warm} warm machines in ${GROUP}`, async () => {
    const { status } = (await stage.sandbox.cluster.kube.get(NODE_GROUPS, GROUP)) ?? {};
    return status?.ready === ready && status.warm === warm && stage.serving(GROUP).length === ready && status;
  });
}

export const warmPool: Chapter = {
  title: "A warm pool takes a burst, and gets its machine back",
  async prepare(stage) {
    const { sandbox } = stage;
    await createAutoScalingGroup(sandbox.cloudEnv(), GROUP, {
      size: 1,
      userData: await gatedUserData(sandbox),
    });
    await run(stage, 1);
    await stage.apply(nodeGroup(GROUP, SPEC));
    const { machines = [] } = await untilGroupHas(stage, 1, 1);
    const member = machines.find(({ state }) => state === "warm");

    return async () => {
      stage.say(`"${GROUP}" has one full node, and ${member?.id} waits in its pool: ${member?.cloudState}.`);
      const started = Date.now();
      await run(stage, 2);
      stage.say("A second pod arrives, and fits nowhere.");
      const { joins = [] } = await untilGroupHas(stage, 2, 0);
      if (joins.at(-1)?.id !== member?.id) throw new Error("The new node did not come from the pool.");
      const seconds = ((Date.now() - started) / SECOND).toFixed(1);
      stage.say(`${member?.id} was started from the pool. The pod runs after ${seconds}s.`);

      const inService = sandbox.aws.instances(GROUP).map(({ id }) => id);
      await run(stage, 1);
      stage.say("The load falls again, and a node is left idle.");
      const parked = (await untilGroupHas(stage, 1, 1)).machines?.find(({ state }) => state === "warm");
      if (!inService.includes(parked?.id ?? ""))
        throw new Error("The idle machine did not return to the pool.");
      stage.say(`nodetide drained ${parked?.id}, and that very machine is back in the pool, disk and all.`);
    };
  },
};
