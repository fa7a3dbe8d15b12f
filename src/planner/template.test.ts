import { expect, test } from "vitest";
import { isStarting, templateFromNode } from "./template.ts";
import { node, template } from "./testing/objects.ts";

const taint = (key) => ({ key, effect: "NoSchedule" });
const GPU = { "nvidia.com/gpu": "1" };

test("a template keeps what the next machine will have, and nothing of this one", () => {
  const labels = { disk: "ssd", "nodetide.io/lifecycle": "spot" };
  const passing = [
    "nodetide.io/retiring",
    "aws-node-termination-handler/spot-itn",
    "node.kubernetes.io/unschedulable",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/x",
    "status-taint.cluster-autoscaler.kubernetes.io/x",
    "ebs.csi.aws.com/agent-not-ready",
  ];
  const live = node("n", {
    labels: { ...labels, "nodetide.io/instance-id": "i-1", "alpha.eksctl.io/instance-id": "i-1" },
    taints: [...passing, "team"].map(taint),
  });
  expect(templateFromNode(live)).toEqual(template({ labels, taints: [taint("team")] }));
});

test.each([
  [
    "has a start-up taint",
    node("n", { taints: [taint("ignore-taint.cluster-autoscaler.kubernetes.io/x")] }),
    undefined,
    true,
  ],
  [
    "has a status taint",
    node("n", { taints: [taint("status-taint.cluster-autoscaler.kubernetes.io/x")] }),
    undefined,
    false,
  ],
  ["lacks its GPU", node("n"), template({ has: GPU }), true],
  ["reports no GPUs yet", node("n", { has: { "nvidia.com/gpu": "0" } }), template({ has: GPU }), true],
  ["has its GPU", node("n", { has: GPU }), template({ has: GPU }), false],
  ["lacks only what no plugin adds", node("n"), template({ has: { "ephemeral-storage": "1Gi" } }), false],
  [
    "runs another system",
    node("n", { labels: { "kubernetes.io/os": "linux" } }),
    template({ labels: { "kubernetes.io/os": "windows" }, has: GPU }),
    false,
  ],
  ["is not Ready", { ...node("n"), status: {} }, template({ has: GPU }), false],
])("whether a node that %s is starting", (_, given, expected, starting) => {
  expect(isStarting(given, expected)).toBe(starting);
});
