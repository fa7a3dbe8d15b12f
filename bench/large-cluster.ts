// Fills a real API server with a large cluster. The objects are copies of ones that it has stored, and go
// straight into etcd, because creating 150,000 pods through the API would take a quarter of an hour.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Client, credentials } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { ANNOTATIONS, LABELS } from "../src/api/marks.ts";
import type { KubeObject, Pod } from "../src/api/objects.ts";
import { KubeClient } from "../src/kube/client.ts";
import { PODS, resource } from "../src/kube/resources.ts";
import { chunks, eachOf } from "../src/runtime/collections.ts";
import type { InstanceSummary } from "../src/sandbox/aws/cloud.ts";
import { ETCD_SOCKET } from "../src/sandbox/control-plane/arguments.ts";
import type { ControlPlane } from "../src/sandbox/control-plane/control-plane.ts";
import { runningStatus } from "../src/sandbox/kubelet/pod-state.ts";
import { pod } from "../src/sandbox/manifests.ts";

export const PODS_PER_NODE = 30;
const REPLICAS = 250;
const LONG_AGO = "2026-01-01T00:00:00Z";

/** etcd's TxnRequest, with a put for each entry. */
function encodePuts(entries: [string, KubeObject][]): Buffer {
  const writer = protobuf.Writer.create();
  for (const [key, object] of entries) {
    writer.uint32(18).fork().uint32(18).fork();
    writer.uint32(10).string(key).uint32(18).string(JSON.stringify(object));
    writer.ldelim().ldelim();
  }
  return Buffer.from(writer.finish());
}

function nodeFor({ id, nodeName: name, providerId, zone, group, instanceType }: InstanceSummary) {
  const room = { cpu: "16", memory: "64Gi", pods: "110" };
  const labels = {
    "kubernetes.io/hostname": name,
    "topology.kubernetes.io/zone": zone,
    "node.kubernetes.io/instance-type": instanceType,
    [LABELS.nodeGroup]: group,
    [LABELS.instanceId]: id,
    [LABELS.eksctlInstanceId]: id,
    [LABELS.lifecycle]: "on-demand",
    [LABELS.eksctlLifecycle]: "on-demand",
  };
  const annotations = { [ANNOTATIONS.replacement]: JSON.stringify({ v: 1, state: "offered" }) };
  const conditions = [{ type: "Ready", status: "True", lastTransitionTime: LONG_AGO }];
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: { name, uid: randomUUID(), creationTimestamp: LONG_AGO, labels, annotations },
    spec: { providerID: providerId },
    status: { capacity: room, allocatable: room, conditions },
  };
}

/** A running pod, with all that the API server adds to one. */
async function recordPod(kube: KubeClient): Promise<Pod> {
  await kube.create(resource("v1", "ServiceAccount"), {
    metadata: { name: "default", namespace: "default" },
  });
  const created = await kube.create(PODS, pod("sample", { nodeName: "nowhere" }));
  const status = runningStatus(created, "10.0.0.1", new Date());
  const running = await kube.patch(PODS, created.metadata, { status }, { subresource: "status" });
  await kube.delete(PODS, created.metadata, { gracePeriodSeconds: 0 });
  return running;
}

export const podName = (index: number): string => `app-${Math.floor(index / REPLICAS)}-${index}`;

function replicaOf(sample: Pod, index: number, nodeName: string): Pod {
  const workload = Math.floor(index / REPLICAS);
  const app = `app-${workload}`;
  const requests = {
    cpu: `${100 + ((workload * 37) % 250)}m`,
    memory: `${128 + ((workload * 101) % 900)}Mi`,
  };
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "ReplicaSet", name: app, uid: app, controller: true },
  ];
  const { resourceVersion: _, ...metadata } = sample.metadata;
  // Each pod's token volume has a name of its own.
  const spec = JSON.parse(JSON.stringify(sample.spec).replace(/(kube-api-access-)\w+/g, `$1${index}`));
  spec.containers[0].resources = { requests };
  return {
    ...sample,
    metadata: { ...metadata, name: podName(index), uid: randomUUID(), labels: { app }, ownerReferences },
    spec: { ...spec, nodeName },
  };
}

/** A Node for each machine, with its pods. */
export async function fillCluster(plane: ControlPlane, etcdFolder: string, machines: InstanceSummary[]) {
  const kube = new KubeClient(plane.connection());
  const sample = await recordPod(kube).finally(() => kube.close());
  // It then reads them in one list, and not as a flood of changes.
  await plane.stopApiServer();
  const etcd = new Client(`unix:${join(etcdFolder, ETCD_SOCKET)}`, credentials.createInsecure());
  const put = (entries: [string, KubeObject][]) =>
    new Promise((resolve, reject) => {
      const done = (error: unknown) => (error ? reject(error) : resolve(undefined));
      etcd.makeUnaryRequest("/etcdserverpb.KV/Txn", encodePuts, () => ({}), entries, done);
    });
  const podEntry = (index: number): [string, KubeObject] => [
    `/registry/pods/default/${podName(index)}`,
    replicaOf(sample, index, machines[index % machines.length].nodeName),
  ];
  await eachOf(chunks(machines, 100), 4, (some) =>
    put(some.map((machine) => [`/registry/minions/${machine.nodeName}`, nodeFor(machine)])),
  );
  const indexes = Array.from({ length: machines.length * PODS_PER_NODE }, (_, index) => index);
  await eachOf(chunks(indexes, 100), 4, (some) => put(some.map(podEntry)));
  etcd.close();
  await plane.restartApiServer();
}
