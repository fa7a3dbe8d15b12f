import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { NODES } from "../../src/kube/resources.ts";
import { Management } from "../../src/providers/gcp/cluster-api/management.ts";
import { freeVolumes } from "../../src/providers/gcp/cluster-api/volumes.ts";
import { useScene } from "../support/cluster-api/scene.ts";
import { ClusterApiStandIn } from "../support/cluster-api/stand-in.ts";
import { computeAs } from "../support/compute.ts";
import { budget, CONTROLLER, deployment, pod, retry, waitFor } from "../support/sandbox.ts";

const { sandbox, management, keepRunning, startController, expireToken, refusal, vmNamed } = await useScene();
const { gcp, kube } = sandbox;
const compute = computeAs(gcp);
sandbox.host.deleteNodeAfterSeconds = 0;

const capi = new ClusterApiStandIn(management.kube, kube);
await capi.serve("v1beta1");
void keepRunning(capi);

const ref = (name) => ({ name, namespace: "default" });
const machine = (name) => management.kube.get(capi.kinds.machines, ref(name));
const stopped = (name) => waitFor(() => vmNamed(name)?.status === "TERMINATED");
const isOutOfService = ({ spec }) =>
  spec.taints?.some(({ key }) => key === "node.kubernetes.io/out-of-service") ?? false;

/** Waits until a MachineDeployment has `count` Machines with Nodes, none of them `former`, and returns their names. */
const joined = (name, count, former = []) =>
  waitFor(async () => {
    const machines = (await capi.machinesOf(name)).filter(({ status }) => status?.nodeRef);
    const names = machines.map(({ metadata }) => metadata.name);
    return names.length === count && !names.some((name) => former.includes(name)) && names;
  });

async function addWorkers(name, count, options) {
  await capi.addDeployment(name, count, options);
  return joined(name, count);
}

describe("under v1beta1", () => {
  let controller;

  test("a deleted VM comes back as a zombie, a dry run only says so, and nodetide cures it", async () => {
    const [zombie] = await addWorkers("zombie", 1);
    const { id } = vmNamed(zombie);
    await expireToken(zombie);
    await compute.delete(zombie);
    await waitFor(() => vmNamed(zombie)?.status === "RUNNING" && vmNamed(zombie).id !== id);
    // The sandbox's cloud controller has done so, unless the new VM took the name first.
    await kube.delete(NODES, zombie);
    const log = join(sandbox.workspace.logFolder, "sandbox.log");
    await retry(() =>
      expect(readFileSync(log, "utf8")).toMatch(new RegExp(`Unauthorized.*kubelet of ${zombie}`)),
    );

    const dryRun = await startController({ NODETIDE_DRY_RUN: "true" });
    await retry(() => expect(dryRun.tail(50)).toContain("its Node is gone"));
    await dryRun.kill();
    expect(await kube.get(NODES, zombie)).toBeUndefined();
    expect((await machine(zombie)).metadata).not.toHaveProperty("deletionTimestamp");
    expect((await machine(zombie)).metadata).not.toHaveProperty("annotations");

    controller = await startController();
    const [cured] = await joined("zombie", 1, [zombie]);
    await sandbox.readyNode(cured);
    expect(vmNamed(zombie)).toBeUndefined();
  });

  test("a VM that stops with no word from an agent goes with its disk, though a budget blocks its drain", async () => {
    const [victim] = await addWorkers("stopped", 1);
    await sandbox.apply(
      deployment("ledger", { nodeSelector: { "kubernetes.io/hostname": victim } }),
      budget("ledger", { maxUnavailable: 0 }),
    );
    await sandbox.readyPods("ledger", 1);
    capi.holdDeletions = true;
    sandbox.interrupt(victim, "preempt");
    await waitFor(async () => isOutOfService(await kube.get(NODES, victim)));
    await retry(async () => expect(await sandbox.podsOn(victim)).toEqual([]));
    capi.holdDeletions = false;
    await joined("stopped", 1, [victim]);
    expect(gcp.disks().map(({ name }) => name)).not.toContain(victim);
    expect(await kube.get(NODES, victim)).toBeUndefined();
    const writes = gcp.calls.filter(
      ({ caller, action }) => caller === CONTROLLER && !/\.(get|list)$/.test(action),
    );
    expect(writes).toEqual([]);
    await controller.kill();
  });
});

describe("under v1beta2", () => {
  test("only lost Spot workers of this cluster are replaced, and only a few at once", async () => {
    await capi.serve("v1beta2");
    const paused = { metadata: { annotations: { "cluster.x-k8s.io/paused": "" } } };
    const [lost, spared, [standard], [underPausedSet], [elsewhere]] = await Promise.all([
      addWorkers("lost", 3),
      addWorkers("spared", 4),
      addWorkers("standard", 1, { spot: false }),
      addWorkers("paused", 1),
      addWorkers("elsewhere", 1, { clusterName: "another" }),
    ]);
    const [controlPlane, ownerless, pausedItself, unreachable] = spared;
    const change = (name, patch) => management.kube.patch(capi.kinds.machines, ref(name), patch);
    await change(controlPlane, { metadata: { labels: { "cluster.x-k8s.io/control-plane": "" } } });
    await change(ownerless, { metadata: { ownerReferences: null } });
    await change(pausedItself, paused);
    await management.kube.patch(capi.kinds.sets, ref("paused-set"), paused);
    sandbox.host.find(unreachable).kubelet.pause();
    // As far as this cluster can tell, another cluster's Machine has a VM and no Node.
    await kube.delete(NODES, elsewhere);
    const off = [...lost, controlPlane, ownerless, pausedItself, standard, underPausedSet];
    await Promise.all(off.map((name) => compute.stop(name).then(() => stopped(name))));

    capi.holdDeletions = true;
    await startController({ NODETIDE_CLUSTER_API_MAX_REPLACING: "2" });
    const deleting = async () =>
      (await management.kube.list(capi.kinds.machines)).filter(({ metadata }) => metadata.deletionTimestamp);
    await refusal(lost, "--cluster-api-max-replacing");
    expect(await deleting()).toHaveLength(2);

    capi.holdDeletions = false;
    await joined("lost", 3, lost);
    await refusal([underPausedSet], "its MachineSet is paused");
    for (const name of [...spared, standard, underPausedSet, elsewhere]) {
      const { deletionTimestamp, annotations } = (await machine(name)).metadata;
      expect([name, deletionTimestamp, annotations?.["nodetide.io/loss"]]).toEqual([
        name,
        undefined,
        undefined,
      ]);
    }
  });

  test("a GCPMachine is found though another provider has a newer version of the group", async () => {
    const reader = await Management.connect(management.kube, management.signal);
    const [[spot], [standard]] = await Promise.all([capi.machinesOf("lost"), capi.machinesOf("standard")]);
    expect([await reader.asksForSpot(spot), await reader.asksForSpot(standard)]).toEqual([true, false]);
  });

  test("a preempted Machine is deleted on the notice, and its drain is skipped only once the VM is off", async () => {
    sandbox.setAgents(true);
    const [victim] = await addWorkers("noticed", 1);
    // The agent starts a moment after its Node is there.
    await waitFor(() => sandbox.host.find(victim).agent !== undefined);
    sandbox.setAgents(false);
    capi.holdDeletions = true;
    gcp.metadataOf(vmNamed(victim).id).update({ preempted: true });
    await waitFor(async () => Boolean((await machine(victim)).metadata.deletionTimestamp));
    expect((await machine(victim)).metadata.annotations).toEqual({ "nodetide.io/loss": "Preempted" });

    await compute.stop(victim);
    await retry(async () =>
      expect((await machine(victim)).metadata.annotations).toHaveProperty([
        "machine.cluster.x-k8s.io/exclude-node-draining",
      ]),
    );
    capi.holdDeletions = false;
    await joined("noticed", 1, [victim]);
  });
});

test("a Node is out of service only once its VM is powered down, and its volumes get a while to detach", async () => {
  const providerID = "gce://sandbox/us-central1-a/disks";
  const volumesAttached = [{ name: "kubernetes.io/csi/pd^data", devicePath: "" }];
  const { kube } = management;
  await kube.create(NODES, {
    metadata: { name: "disks" },
    spec: { providerID },
    status: { volumesAttached },
  });
  await management.apply(pod("database", { nodeName: "disks" }));
  const start = Date.now();
  const lost = { metadata: ref("disks"), spec: { providerID }, status: { nodeRef: { name: "disks" } } };
  const after = async (seconds, status) => {
    const deps = {
      kube,
      compute: { getVm: async () => ({ status }) },
      clock: { now: () => start + seconds * 1000 },
    };
    const mayGo = await retry(async () => [await freeVolumes(lost, deps)]);
    return [
      ...mayGo,
      isOutOfService(await kube.get(NODES, "disks")),
      (await management.podsOn("disks")).length,
    ];
  };
  expect(await after(0, "SUSPENDED")).toEqual([true, false, 1]);
  expect(await after(0, "TERMINATED")).toEqual([false, true, 0]);
  expect(await after(21, "TERMINATED")).toEqual([true, true, 0]);
});
