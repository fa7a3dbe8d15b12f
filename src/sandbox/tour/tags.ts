import { formatDuration } from "../../runtime/time.ts";
import { nodeGroup } from "../manifests.ts";
import type { Chapter, Stage } from "./stage.ts";

const GROUP = "checkout";

async function tagsOf(stage: Stage): Promise<Record<string, string>> {
  const { Tags = [] } = await stage.autoScaling.describeTags({
    Filters: [{ Name: "auto-scaling-group", Values: [GROUP] }],
  });
  return Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
}

export const tags: Chapter = {
  title: "A tag that drifts is put right",
  // The cloud is polled, so the drift is made early and has mostly been mended by the time it is told.
  async prepare(stage) {
    const declared = async (): Promise<boolean> => (await tagsOf(stage)).team === "payments";
    await stage.addGroup(GROUP, { size: 0 });
    await stage.apply(
      nodeGroup(GROUP, { aws: { autoScalingGroup: GROUP, additionalTags: { team: "payments" } } }),
    );
    await stage.until("the declared tag", declared);
    const onGroup = { ResourceId: GROUP, ResourceType: "auto-scaling-group", PropagateAtLaunch: true };
    await stage.autoScaling.createOrUpdateTags({
      Tags: [
        { ...onGroup, Key: "team", Value: "nobody" },
        { ...onGroup, Key: "owner", Value: "terraform" },
      ],
    });
    const driftedAt = Date.now();
    await stage.until("the drifted tag to be put right", declared);
    const took = formatDuration(Date.now() - driftedAt);

    return async () => {
      stage.say(
        `The NodeGroup "${GROUP}" declares team=payments, and nodetide set it on the Auto Scaling group.`,
      );
      stage.say("Then another tool set team=nobody and added owner=terraform.");
      const { team, owner } = await tagsOf(stage);
      if (owner !== "terraform") throw new Error("The other tool's tag was not left alone.");
      stage.say(
        `${took} later the group had team=${team} again. owner=${owner} is not nodetide's, and stays.`,
      );
    };
  },
};
