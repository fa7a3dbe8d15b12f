import { AGENT } from "../sandbox.ts";
import { narrateDrain, serveOnTwoNodes } from "./drain.ts";
import type { Chapter } from "./stage.ts";

const GROUP = "shop";

export const scaleIn: Chapter = {
  title: "An Auto Scaling group scales in, and the node is drained first",
  async prepare(stage) {
    const { aws, host } = stage.sandbox;
    await serveOnTwoNodes(stage, GROUP);
    return async () => {
      const node = await narrateDrain(stage, GROUP, async () => {
        await stage.autoScaling.setDesiredCapacity({ AutoScalingGroupName: GROUP, DesiredCapacity: 1 });
        stage.say(
          "Someone lowers the group's desired capacity to 1. A lifecycle hook holds the machine that AWS picks.",
        );
      });
      await stage.until("the agent to complete the hook", () =>
        aws.calls.some(
          ({ action, caller, params, error }) =>
            action === "autoscaling:CompleteLifecycleAction" &&
            caller === AGENT &&
            params.AutoScalingGroupName === GROUP &&
            !error,
        ),
      );
      await stage.until(`the machine of ${node} to be terminated`, () => !host.find(node));
      stage.say("The agent completed the hook, and AWS terminated the empty machine.");
    };
  },
};
