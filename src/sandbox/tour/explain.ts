import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { nodeGroup, pod } from "../manifests.ts";
import { type Chapter, GROUP_LABEL, type Stage } from "./stage.ts";

const GROUP = "research";

/** Runs the command as a user does, until its answer has the words that the chapter is about. */
function explained(stage: Stage, args: string[], expected: RegExp): Promise<string[]> {
  const { program, cluster } = stage.sandbox;
  const options = { env: { KUBECONFIG: cluster.kubeconfig } };
  return stage.until(`"nodetide explain ${args.join(" ")}" to give its reason`, async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [program, "explain", ...args], options);
    // The answer under the title, and the reason of this chapter's group.
    const lines = stdout.split("\n").filter((line, index) => index === 1 || line.startsWith(`  ${GROUP} `));
    return expected.test(stdout) && [`$ nodetide explain ${args.join(" ")}`, ...lines];
  });
}

export const explain: Chapter = {
  title: "Why is my pod pending, and why is that node still here?",
  async prepare(stage) {
    const [node] = await stage.addGroup(GROUP);
    const name = node?.metadata.name ?? "";
    const nodeSelector = { [GROUP_LABEL]: GROUP };
    await stage.apply(
      pod("notebook", { nodeName: name }),
      pod("trainer", { cpu: "16", nodeSelector }),
      nodeGroup(GROUP, { aws: { autoScalingGroup: GROUP }, autoscaling: { minSize: 0, maxSize: 3 } }),
    );
    const aboutPod = await explained(stage, ["pod", "trainer"], new RegExp(`${GROUP} .*16 CPU`));
    const aboutNode = await explained(stage, ["node", name], /It stays: pod default\/notebook/);

    return async () => {
      stage.say(`The group "${GROUP}" may grow, yet the pod "trainer" stays pending.`);
      for (const line of aboutPod) stage.say(line);
      stage.say("The group may also shrink to nothing, yet its one node stays, nearly empty.");
      for (const line of aboutNode) stage.say(line);
    };
  },
};
