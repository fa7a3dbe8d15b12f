import { CreateLaunchTemplateVersionCommand, EC2Client } from "@aws-sdk/client-ec2";
import { CONDITIONS } from "../../api/conditions.ts";
import type { StatusCondition } from "../../api/node-group.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import { childController } from "../../runtime/signals.ts";
import { awsClientConfig, userDataFor } from "../auto-scaling-groups.ts";
import { deployment, nodeGroup } from "../manifests.ts";
import { type Chapter, GROUP_LABEL, type Stage } from "./stage.ts";

const GROUP = "payroll";
const SIZE = 2;

const SPEC = { aws: { autoScalingGroup: GROUP }, replicas: SIZE, renewal: { soak: "2s", maxSurge: SIZE } };

async function publish({ sandbox }: Stage, word: string): Promise<void> {
  const script = `${userDataFor({ [GROUP_LABEL]: GROUP })}# ${word}\n`;
  await new EC2Client(awsClientConfig(sandbox.cloudEnv())).send(
    new CreateLaunchTemplateVersionCommand({
      LaunchTemplateName: GROUP,
      SourceVersion: "1",
      LaunchTemplateData: { UserData: Buffer.from(script).toString("base64") },
    }),
  );
}

/** Resolves once `UpToDate` has this reason, and the group is at rest with all its pods serving. */
function untilRollIs(stage: Stage, reason: string): Promise<StatusCondition> {
  return stage.until(`the roll of ${GROUP} to be ${reason}`, async () => {
    const { status } = (await stage.sandbox.cluster.kube.get(NODE_GROUPS, GROUP)) ?? {};
    const atRest = status?.ready === SIZE && status.replicas === SIZE && stage.serving(GROUP).length === SIZE;
    return (
      atRest && status.conditions?.find((one) => one.type === CONDITIONS.upToDate && one.reason === reason)
    );
  });
}

export const renewal: Chapter = {
  title: "A bad image is stopped at one node",
  async prepare(stage) {
    const { sandbox } = stage;
    const inService = (): string[] =>
      sandbox.aws
        .instances(GROUP)
        .flatMap(({ id, lifecycleState }) => (lifecycleState === "InService" ? id : []));
    await stage.addGroup(GROUP, { size: SIZE, zones: ["us-east-1a"] });
    // Each pod needs a node of its own.
    const pods = { replicas: SIZE, cpu: "1200m", nodeSelector: { [GROUP_LABEL]: GROUP } };
    await stage.apply(deployment(GROUP, pods));
    await stage.until(`the pods of ${GROUP} to serve`, () => stage.serving(GROUP).length === SIZE);

    // The canary's verdict takes a while, so it is reached during the earlier chapters.
    const old = inService();
    const launched = new Set<string>();
    const watching = childController();
    let fewest = SIZE;
    stage.pods.onChange(() => {
      fewest = Math.min(fewest, stage.serving(GROUP).length);
      for (const id of inService()) if (!old.includes(id)) launched.add(id);
    }, watching.signal);
    await publish(stage, "sandbox-pods-never-ready");
    await stage.apply(nodeGroup(GROUP, SPEC));
    const { message } = await untilRollIs(stage, "Halted");
    watching.abort();
    if (launched.size !== 1 || fewest < SIZE - 1 || !old.every((id) => inService().includes(id)))
      throw new Error(`The bad image reached ${launched.size} machines, and left ${fewest} pods serving.`);
    await publish(stage, "mended");

    return async () => {
      stage.say(`"${GROUP}" has ${SIZE} nodes. Its template got an image that joins, and breaks its pods.`);
      stage.say(`nodetide tried it on one canary, ${[...launched]}, and kept the drained node meanwhile.`);
      stage.say(message);
      stage.say("The canary was removed, and its pod went back. Then a mended image was published.");
      await untilRollIs(stage, "UpToDate");
      if (inService().some((id) => old.includes(id))) throw new Error("An outdated machine is still there.");
      stage.say("Its canary passed, and the roll went on by itself: every node is new.");
    };
  },
};
