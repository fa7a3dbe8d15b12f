import { recordOf } from "../../api/termination.ts";
import { createEventQueue, grantHandlerRights, HANDLER, MANAGED } from "../termination-handler.ts";
import { narrateDrain, serveOnTwoNodes } from "./drain.ts";
import type { Chapter } from "./stage.ts";

const GROUP = "billing";

export const queue: Chapter = {
  title: "nodetide takes the termination handler's place, and reads its queue",
  async prepare(stage) {
    const { sandbox } = stage;
    const events = await createEventQueue(sandbox.aws, GROUP, {
      "detail-type": ["EC2 Instance Rebalance Recommendation"],
    });
    const token = await grantHandlerRights(sandbox.cluster, sandbox.aws);
    const env = {
      ...sandbox.cloudEnv(HANDLER),
      ENABLE_SQS_TERMINATION_DRAINING: "true",
      QUEUE_URL: events.url,
      // The tour's own controller does these for the other chapters.
      LABEL_NODES: "false",
      FINISH_DRAINS: "false",
    };
    const [victim = ""] = await serveOnTwoNodes(stage, GROUP, { spot: true, tags: MANAGED });
    const handler = await sandbox.startController((pod) => ({ ...pod, args: [], token, env }), "handler");
    await stage.until("the queue to be read", () => handler.logs().includes("Reading the queue"));
    return async () => {
      stage.say(`nodetide runs with the variables, RBAC role and IAM policy of ${HANDLER}.`);
      await narrateDrain(stage, GROUP, () => stage.say(sandbox.interrupt(victim, "rebalance")));
      const node = stage.nodes.get(victim);
      if (!node || !recordOf(node, "controller"))
        throw new Error(`${victim} was not drained from the queue.`);
      await stage.until("the message to be deleted", async () => (await events.size()) === 0);
      stage.say("The word came through EventBridge and SQS. With the drain done, the message is deleted.");
      await handler.kill("SIGTERM");
    };
  },
};
