import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { apply } from "./apply.ts";
import { createAutoScalingGroup, DRAIN_HOOK } from "./auto-scaling-groups.ts";
import { budget, daemonSet, deployment, nodeGroup } from "./manifests.ts";
import type { AgentLaunch, Sandbox } from "./sandbox.ts";

/** For a sandbox whose Auto Scaling groups all have the hook, so that none waits out its time-out. */
export const completingDrainHook: AgentLaunch = (pod, { cloud }) =>
  cloud === "aws" ? { ...pod, args: [...pod.args, "--complete-lifecycle-hook", DRAIN_HOOK] } : pod;

/** User data with the boot gate, got as a user gets it. */
export async function gatedUserData({ program }: Sandbox): Promise<string> {
  const args = [program, "userdata", "--os", "al2023"];
  return (await promisify(execFile)(process.execPath, args, { env: {} })).stdout;
}

const SAMPLES = [
  nodeGroup("workers", {
    aws: {
      autoScalingGroup: "workers",
      additionalTags: { team: "search" },
      warmPool: { minSize: 2, maxPreparedCapacity: 5, reuseOnScaleIn: true },
    },
    autoscaling: { minSize: 2, maxSize: 10, priority: 1, scaleDownAfter: "30s" },
  }),
  nodeGroup("spot", { aws: { autoScalingGroup: "spot" }, replicas: 1 }),
  nodeGroup("batch", {
    gcp: {
      project: "sandbox",
      zones: ["us-central1-a", "us-central1-b"],
      instanceTemplate: "workers",
      provisioningModel: "Spot",
    },
    replicas: 1,
  }),
  daemonSet("logs", { cpu: "50m" }),
  deployment("web", { replicas: 6, cpu: "250m", memory: "256Mi", startSeconds: 2, stopSeconds: 2 }),
  budget("web", { maxUnavailable: 1 }),
  deployment("reports", {
    replicas: 2,
    cpu: "500m",
    memory: "1Gi",
    nodeSelector: { "topology.kubernetes.io/region": "us-central1" },
  }),
];

export async function createSamples(sandbox: Sandbox): Promise<void> {
  const env = sandbox.cloudEnv();
  const common = { hookSeconds: 120, tags: { "kubernetes.io/cluster/sandbox": "owned" } };
  await createAutoScalingGroup(env, "workers", {
    ...common,
    size: 2,
    userData: await gatedUserData(sandbox),
  });
  await createAutoScalingGroup(env, "spot", { ...common, spot: true });
  await apply(sandbox.cluster.kube, SAMPLES);
}
