import { once } from "node:events";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import protobuf from "protobufjs";
import { beforeEach, describe, expect, test } from "vitest";
import { LABELS, TAINTS } from "../../src/api/marks.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { autoscalerAt, freeAddress, referenceTo } from "../support/externalgrpc.ts";
import { BRISK, groupIn, isOpen } from "../support/groups.ts";
import { nodeGroup, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";

const sandbox = await useSandbox({ agents: false, controller: false });
const { kube, aws } = sandbox;

async function startReplica(name) {
  const address = await freeAddress();
  const env = {
    ...BRISK,
    NODETIDE_EXTERNALGRPC_ADDRESS: address,
    NODETIDE_LEADER_ELECT: "true",
    NODETIDE_NODE_GROUP_AUTO_DISCOVERY: "asg:tag=discover",
  };
  const service = await sandbox.startController(withEnv(env), name);
  await waitFor(() => service.logs().includes("Serving cluster-autoscaler"));
  return { service, ...autoscalerAt(sandbox, address) };
}

// The first listing finds it, so no test waits for the next.
await sandbox.createGroup("found", { size: 1, min: 1, max: 2, tags: { discover: "" } });
const leader = await startReplica("leader");
await waitFor(async () => (await sandbox.kubectl("get", "leases", "-n", "kube-system")).includes("nodetide"));
const follower = await startReplica("follower");
beforeEach(async (context) => void (await outsideTool("grpcurl", context)));

const userData = addBootGate("", "al2023", []);
const sized = (more = {}) => ({ autoscaling: { maxSize: 3, engine: "ClusterAutoscaler", ...more } });
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const statesOf = (instances) => instances.map(({ status }) => status.instanceState).sort();
const asNode = ({ id }) => ({ name: id, providerID: id });

const servedAs = (name) => waitFor(async () => await follower.group(name));

async function servedGroup(name, options, spec: object = sized()) {
  const group = groupIn(sandbox, name);
  await group.create(options, spec);
  await servedAs(name);
  return group;
}

/** What cluster-autoscaler does to a Node before it drains it. */
const condemn = ({ metadata }) =>
  kube.update(NODES, metadata.name, ({ spec }) => ({
    spec: {
      unschedulable: true,
      taints: [
        ...(spec.taints ?? []),
        { key: "DeletionCandidateOfClusterAutoscaler", value: "1", effect: "PreferNoSchedule" },
        { key: "ToBeDeletedByClusterAutoscaler", value: "1", effect: "NoSchedule" },
      ],
    },
  }));

/** Has the API server decode a Node's bytes, and store nothing. */
async function decodedByKubernetes(node: Buffer) {
  const envelope = protobuf.Writer.create()
    .uint32(10)
    .fork()
    .uint32(10)
    .string("v1")
    .uint32(18)
    .string("Node");
  const body = Buffer.concat([Buffer.from("k8s\0"), envelope.ldelim().uint32(18).bytes(node).finish()]);
  const { server, credentials } = sandbox.controlPlane.connection();
  const { headers, ca } = await credentials();
  const type = { "content-type": "application/vnd.kubernetes.protobuf", accept: "application/json" };
  const options = { method: "POST", ca, headers: { ...headers, ...type } };
  const [response] = await once(request(`${server}/api/v1/nodes?dryRun=All`, options).end(body), "response");
  return json(response);
}

describe.concurrent("served to cluster-autoscaler", () => {
  for (const state of ["Stopped", "Running", "Hibernated"]) {
    test(`${state}: draws on the pool, parks the very machine once, and gets it back schedulable`, async () => {
      const name = state.toLowerCase();
      const warmPool = { maxPreparedCapacity: 2, state, reuseOnScaleIn: true };
      const workers = await servedGroup(name, { size: 1, userData }, { aws: { warmPool }, ...sized() });
      await workers.settled(1, 1);
      const all = idsOf(workers.instances());
      const [first] = await workers.openNodes(1);
      // The follower learns of Nodes from a watch of its own.
      await retry(async () => {
        expect(await follower.instances(name)).toMatchObject([
          { id: first.spec.providerID, status: { instanceState: "instanceRunning" } },
        ]);
        expect(await follower.owner(referenceTo(first))).toBe(name);
      });

      await follower.increase(name, 1);
      expect(await leader.target(name)).toBe(2);
      await workers.settled(2);

      const second = (await workers.openNodes(2)).find(({ metadata }) => metadata.uid !== first.metadata.uid);
      await condemn(second);
      await Promise.all([follower, leader].map((replica) => replica.remove(name, referenceTo(second))));
      expect(await follower.target(name)).toBe(1);
      const [kept] = await workers.settled(1, 1);
      expect(kept.nodeName).not.toBe(second.metadata.name);
      expect(await follower.instances(name)).toHaveLength(1);
      await retry(async () => expect(await follower.owner(referenceTo(second))).toBe(""));

      await follower.remove(name, referenceTo(second));
      expect(await follower.target(name)).toBe(1);

      // A machine that is started again at once may find its Node still there.
      if (state === "Stopped") await workers.openNodes(1);
      await follower.increase(name, 1);
      expect(idsOf(await workers.settled(2))).toEqual(all);
      const uids = (await workers.openNodes(2)).map(({ metadata }) => metadata.uid);
      expect(uids.includes(second.metadata.uid), "the Node was kept").toBe(state !== "Stopped");
      await retry(async () => expect(await follower.owner(referenceTo(second))).toBe(name));
      expect(workers.sizeCalls(all)).toEqual(["set 2", "set 1", "set 2"]);
    });
  }

  test("a node that still has a pod is kept, and opened again", async () => {
    const busy = await servedGroup("busy", { size: 1 });
    await busy.run(1);
    await sandbox.readyPods(busy.name, 1);
    const [node] = await busy.nodes();
    await condemn(node);
    await follower.remove(busy.name, referenceTo(node));
    expect((await busy.event("DrainRolledBack")).message).toContain("is still on it");
    await busy.openNodes(1);
    expect(await follower.target(busy.name)).toBe(1);
    expect(busy.sizeCalls(idsOf(busy.instances()))).toEqual([]);
  });

  test("a stock-out shows as placeholders, and each lowers the target once", async () => {
    aws.settings.stockOuts.push({ instanceType: "c5.large" });
    const out = await servedGroup("out", { size: 0, instanceType: "c5.large" });
    await follower.increase(out.name, 2);
    const failed = await waitFor(async () => {
      const instances = await follower.instances(out.name);
      return instances.length === 2 && instances;
    });
    expect(failed[0].status).toMatchObject({
      instanceState: "instanceCreating",
      errorInfo: { errorCode: "StockOut", instanceErrorClass: 1 },
    });
    expect(await follower.owner(asNode(failed[0]))).toBe(out.name);
    for (const replica of [follower, leader]) await replica.remove(out.name, asNode(failed[0]));
    expect(await follower.target(out.name)).toBe(1);
    await follower.decrease(out.name, -1);
    await expect(follower.increase(out.name, 1)).rejects.toThrow(
      /FailedPrecondition.*no new machine before/s,
    );
    await out.settled(0);
  });

  test("a machine that never joined is terminated, never parked", async () => {
    const warmPool = { maxPreparedCapacity: 1, reuseOnScaleIn: true };
    const late = await servedGroup(
      "late",
      { size: 0, userData: "# sandbox-never-joins" },
      { aws: { warmPool }, ...sized() },
    );
    await follower.increase(late.name, 1);
    const instance = await waitFor(async () =>
      (await follower.instances(late.name)).find(({ status }) => status.instanceState === "instanceCreating"),
    );
    expect(await follower.owner(asNode(instance))).toBe(late.name);
    await follower.remove(late.name, asNode(instance));
    const id = instance.id.split("/").at(-1);
    await retry(() => expect(late.sizeCalls([id])).toEqual(["set 1", "terminate -1"]));
  });

  test("a GCP group grows from zero on a template that Kubernetes can read, and shrinks", async () => {
    const gcp = { project: "sandbox", zones: ["us-central1-a"], instanceTemplate: "workers" };
    const taint = { key: "dedicated", value: "batch", effect: "NoSchedule" };
    const hints = { nodeHints: { labels: { tier: "gold" }, taints: [taint] } };
    await sandbox.apply(nodeGroup("batch", { gcp, ...sized(hints) }));
    await servedAs("batch");
    const { nodeInfo, nodeBytes } = await follower.call("NodeGroupTemplateNodeInfo", { id: "batch" });
    const labels = {
      tier: "gold",
      "topology.kubernetes.io/zone": "us-central1-a",
      [LABELS.nodeGroup]: "batch",
    };
    const resources = { cpu: "2", pods: "110" };
    expect(await decodedByKubernetes(Buffer.from(nodeBytes, "base64"))).toMatchObject({
      metadata: { name: nodeInfo.metadata.name, labels },
      spec: { taints: expect.arrayContaining([taint]) },
      status: {
        capacity: resources,
        allocatable: resources,
        conditions: [{ type: "Ready", status: "True" }],
      },
    });

    const batch = groupIn(sandbox, "batch");
    await follower.increase("batch", 2);
    const [gone, kept] = await batch.openNodes(2);
    await follower.remove("batch", referenceTo(gone));
    expect((await batch.openNodes(1))[0].metadata.name).toBe(kept.metadata.name);
    await follower.remove("batch", referenceTo(gone));
    expect(await follower.target("batch")).toBe(1);
    await retry(async () => expect(idsOf(await follower.instances("batch"))).toEqual([kept.spec.providerID]));
  });

  test("serves discovered groups within their bounds, and no other engine's", async () => {
    const own = groupIn(sandbox, "own");
    await own.create({ size: 1 }, { replicas: 1 });
    expect(await servedAs("found")).toMatchObject({ minSize: 1, maxSize: 2 });
    const [[node], [stranger]] = [await groupIn(sandbox, "found").openNodes(1), await own.openNodes(1)];

    expect(await follower.group("own")).toBeUndefined();
    expect(await follower.owner(referenceTo(stranger))).toBe("");
    await expect(follower.increase("own", 1)).rejects.toThrow("NotFound");
    await expect(follower.increase("found", 2)).rejects.toThrow("its maximum is 2");
    await expect(follower.remove("found", referenceTo(node))).rejects.toThrow("its minimum is 1");
    await expect(follower.remove("found", referenceTo(stranger))).rejects.toThrow("not in this group");
    expect(await follower.target("found")).toBe(1);
  });

  test("answers the remaining methods", async () => {
    expect(await follower.call("Refresh")).toEqual({});
    expect(await follower.call("Cleanup")).toEqual({});
    expect(await follower.call("GPULabel")).toEqual({ label: "k8s.amazonaws.com/accelerator" });
    expect(await follower.call("GetAvailableGPUTypes")).toEqual({ gpuTypes: {} });
    for (const method of ["NodeGroupGetOptions", "PricingNodePrice", "PricingPodPrice"])
      await expect(follower.call(method)).rejects.toThrow("Unimplemented");
    await expect(follower.target("../nodes")).rejects.toThrow("NotFound");
  });
});

test("a removal taken while no replica leads is carried out once, after a restart", async () => {
  const crash = await servedGroup("crash", { size: 2 });
  const ids = idsOf(await crash.settled(2));
  const [node] = await crash.openNodes(2);
  await leader.service.kill();
  await follower.remove(crash.name, referenceTo(node));
  expect(statesOf(await follower.instances(crash.name))).toEqual(["instanceDeleting", "instanceRunning"]);
  const { spec } = await kube.get(NODES, node.metadata.name);
  expect(spec.taints).toContainEqual({ key: TAINTS.removing, effect: "NoSchedule" });

  await follower.service.kill();
  await sandbox.kubectl("delete", "lease", "-n", "kube-system", "nodetide-controller");
  await follower.service.start();
  await retry(() => follower.remove(crash.name, referenceTo(node)));
  await crash.settled(1);
  await crash.openNodes(1);
  await follower.remove(crash.name, referenceTo(node));
  expect(await follower.target(crash.name)).toBe(1);
  expect(crash.sizeCalls(ids)).toEqual(["terminate -1"]);
});

test("deleting the NodeGroup, or a release, opens a node that was handed over and not yet removed", async () => {
  aws.settings.faults.push({
    action: "autoscaling:TerminateInstanceInAutoScalingGroup",
    kind: "expiredCredentials",
  });
  const [dropped, released] = await Promise.all(
    ["dropped", "released"].map(async (name) => {
      const group = await servedGroup(name, { size: 1 });
      const [node] = await group.openNodes(1);
      await condemn(node);
      await follower.remove(name, referenceTo(node));
      await group.condition("Sized", "False");
      return () => kube.get(NODES, node.metadata.name);
    }),
  );
  await kube.delete(NODE_GROUPS, "dropped");
  await waitFor(async () => isOpen(await dropped()));

  for (const { service } of [follower, leader]) await service.kill("SIGTERM");
  expect(await sandbox.nodetide(["release", "released"])).toMatchObject({ code: 0 });
  await waitFor(async () => isOpen(await released()));
});
