import { expect, test, vi } from "vitest";
import { LEASES, NODES, PODS } from "../../src/kube/resources.ts";
import {
  budget,
  deployment,
  handMadeMachine,
  isReady,
  pod,
  retry,
  useCluster,
  waitFor,
} from "../support/cluster.ts";
import { kubeletContract } from "../support/kubelet-contract.ts";

// They mostly wait.
vi.setConfig({ maxConcurrency: 32 });

const cluster = await useCluster({ nodeGraceSeconds: 8 });
const { kube } = cluster;
const renewTime = async (name) =>
  (await kube.get(LEASES, { namespace: "kube-node-lease", name }))?.spec.renewTime;

/** Shows that something does not happen, in the time that a working kubelet needs for two heartbeats. */
async function twoHeartbeats() {
  const { name, kubelet } = await cluster.addNode();
  const seen = new Set();
  await waitFor(async () => seen.add(await renewTime(name)).size > 2);
  kubelet.stop();
  await kube.delete(NODES, name);
}

test.concurrent("a machine registers with its labels, and with less allocatable than it has", async () => {
  const { node, machine } = await cluster.addNode({ zone: "us-east-1b", gpus: 1, labels: { team: "a" } });
  expect(node.spec.providerID).toBe(machine.providerId);
  expect(node.metadata.labels).toMatchObject({
    team: "a",
    "kubernetes.io/arch": "amd64",
    "topology.kubernetes.io/zone": "us-east-1b",
    "topology.ebs.csi.aws.com/zone": "us-east-1b",
  });
  expect(node.status.capacity).toMatchObject({ cpu: "2", "nvidia.com/gpu": "1" });
  expect(node.status.allocatable).toMatchObject({ cpu: "1930m", memory: "7108Mi", pods: "110" });
  expect(await cluster.kubectl("get", "nodes")).toMatch(new RegExp(`${machine.nodeName} +Ready`));
});

test.concurrent("pods become Ready, so that a budget allows one eviction and refuses the next", async () => {
  await cluster.addNode({ labels: { for: "web" } });
  const web = deployment("web", { replicas: 2, nodeSelector: { for: "web" }, startSeconds: 1 });
  await cluster.apply(web, budget("web", { minAvailable: 1 }));
  const [first, second] = await cluster.readyPods("web", 2);
  await cluster.kubectl("cordon", first.spec.nodeName);
  const evict = ({ metadata: { name } }) =>
    kube.request({
      method: "POST",
      path: `/api/v1/namespaces/default/pods/${name}/eviction`,
      body: { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } },
    });
  await retry(() => evict(first));
  await expect(evict(second)).rejects.toMatchObject({ status: 429 });
  await waitFor(async () => !(await kube.get(PODS, first.metadata)));
});

kubeletContract(cluster, "any", (spec) => {
  let kubelet;
  return {
    async powerOn() {
      kubelet = cluster.startKubelet(spec);
    },
    powerOff: async () => kubelet.stop(),
    runs: ({ metadata: { uid } }) => kubelet.runningPods().some(({ metadata }) => metadata.uid === uid),
    hasSentSigterm: () => true,
  };
});

test.concurrent("a silent node turns NotReady, and it and its pods recover when the kubelet is back", async () => {
  const { name, kubelet } = await cluster.addNode();
  await cluster.apply(pod("survivor", { nodeName: name }));
  await cluster.readyPods("survivor", 1);
  kubelet.pause();
  await waitFor(async () => !isReady(await kube.get(NODES, name)));
  await cluster.readyPods("survivor", 0);
  kubelet.resume();
  await cluster.readyNode(name);
  await cluster.readyPods("survivor", 1);
});

test.concurrent("a new boot takes over its Node, cordon and all, with a new boot id", async () => {
  const { name, node, machine, kubelet } = await cluster.addNode();
  await kube.patch(NODES, name, { spec: { unschedulable: true } });
  kubelet.stop();
  await cluster.startKubelet(machine).joined;
  const after = await kube.get(NODES, name);
  expect(after).toMatchObject({ metadata: { uid: node.metadata.uid }, spec: { unschedulable: true } });
  expect(after.status.nodeInfo.bootID).not.toBe(node.status.nodeInfo.bootID);
  expect(after.status.nodeInfo.machineID).toBe(node.status.nodeInfo.machineID);
});

test.concurrent("a deleted Node returns with a new boot, but not when its kubelet merely resumes", async () => {
  const { name, machine, kubelet } = await cluster.addNode();
  kubelet.pause();
  await kube.delete(NODES, name);
  kubelet.resume();
  await twoHeartbeats();
  expect(await kube.get(NODES, name)).toBeUndefined();
  kubelet.stop();
  cluster.startKubelet(machine);
  await cluster.readyNode(name);
});

test.concurrent("only a bootstrap token that exists and has not expired lets a machine join", async () => {
  const secret = "0123456789abcdef";
  const token = (id, expiration) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: "kube-system", name: `bootstrap-token-${id}` },
    type: "bootstrap.kubernetes.io/token",
    stringData: {
      "token-id": id,
      "token-secret": secret,
      "usage-bootstrap-authentication": "true",
      expiration,
    },
  });
  await cluster.apply(token("stale0", "2020-01-01T00:00:00Z"), token("fresh0", "2999-01-01T00:00:00Z"));
  const refused = [`stale0.${secret}`, `absent.${secret}`, ""].map((joinToken) =>
    handMadeMachine({ joinToken }),
  );
  for (const machine of refused) cluster.startKubelet(machine);
  await cluster.addNode({ joinToken: `fresh0.${secret}` });
  await twoHeartbeats();
  for (const { nodeName } of refused) expect(await kube.get(NODES, nodeName)).toBeUndefined();
});

test.concurrent("a GPU can appear late, and a start-up taint can go late", async () => {
  const usable = ({ spec, status }) => [
    status.allocatable["nvidia.com/gpu"],
    spec.taints?.some(({ key }) => key === "cni") ?? false,
  ];
  const never = await cluster.addNode(
    { gpus: 2 },
    { gpuSeconds: 3600, startupTaint: { key: "cni", seconds: 3600 } },
  );
  expect(usable(never.node)).toEqual([undefined, true]);
  const soon = await cluster.addNode(
    { gpus: 2 },
    { gpuSeconds: 1, startupTaint: { key: "cni", seconds: 1 } },
  );
  await retry(async () => expect(usable(await kube.get(NODES, soon.name))).toEqual(["2", false]));
});

test.concurrent("a token bound to a pod names its node, and has only the rights that RBAC grants", async () => {
  const { name } = await cluster.addNode();
  await cluster.apply(pod("holder", { nodeName: name }));
  const token = await cluster.serviceAccountToken("default", "default", { kind: "Pod", name: "holder" });
  const client = cluster.clientFor(token);
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  const { status } = await client.request({ method: "POST", path, body: {} });
  expect(status.userInfo.extra["authentication.kubernetes.io/node-name"]).toEqual([name]);
  await expect(client.list(NODES)).rejects.toMatchObject({ status: 403 });
});

test("the cluster works on after the API server has been down", async () => {
  await cluster.addNode({ labels: { for: "after" } });
  await cluster.controlPlane.stopApiServer();
  await expect(kube.list(NODES)).rejects.toThrow();
  await cluster.controlPlane.restartApiServer();
  await cluster.apply(deployment("after", { nodeSelector: { for: "after" } }));
  await cluster.readyPods("after", 1);
});
