import { expect, test } from "vitest";
import { node, pod } from "./testing/objects.ts";
import { trimNode, trimPod } from "./trim.ts";

test("a trimmed pod keeps what drains and plans read, and no settings or secrets", () => {
  const annotations = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "30m",
    "kubernetes.io/config.mirror": "x",
  };
  const volumes = [
    { name: "tmp", emptyDir: {} },
    { name: "data", persistentVolumeClaim: { claimName: "c" } },
  ];
  const lean = pod("p", {
    on: "n",
    spec: {
      volumes,
      terminationGracePeriodSeconds: 5,
      priorityClassName: "system-node-critical",
      tolerations: [{ operator: "Exists" }],
      schedulingGates: [{ name: "g" }],
    },
    metadata: { annotations, deletionTimestamp: "2026-01-01T00:00:00Z" },
    status: { nominatedNodeName: "m", startTime: "2025-01-01T00:00:00Z" },
  });
  const whole = structuredClone(lean);
  whole.metadata.annotations.note = "long";
  whole.metadata.managedFields = [{}];
  whole.spec.volumes.push({ name: "token", projected: {} });
  Object.assign(whole.spec.containers[0], {
    env: [{ name: "PASSWORD", value: "x" }],
    ports: [{ containerPort: 80 }],
  });
  whole.status.conditions = [{ type: "PodScheduled", status: "True" }];
  expect(trimPod(whole)).toEqual(lean);
  expect(trimPod(trimPod(whole))).toEqual(lean);
});

test("a trimmed Node keeps its identity, and no images", () => {
  const lean = node("n");
  lean.metadata.labels["nodetide.io/instance-id"] = "i-1";
  lean.status.addresses = [{ type: "InternalIP", address: "10.0.0.1" }];
  lean.status.nodeInfo = { bootID: "b", machineID: "m", systemUUID: "s" };
  const whole = structuredClone(lean);
  whole.metadata.managedFields = [{}];
  whole.status.images = [{ names: ["app"] }];
  whole.status.nodeInfo.osImage = "Linux";
  expect(trimNode(whole)).toEqual(lean);
});
