import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { EVENTS, NODES } from "../../src/kube/resources.ts";
import { startCluster } from "../../src/sandbox/cluster.ts";
import { clusterHarness } from "../support/cluster.ts";
import { ClusterApiStandIn } from "../support/cluster-api/stand-in.ts";
import { computeAs } from "../support/compute.ts";
import { budget, CONTROLLER, deployment, eventually, useSandbox, withEnv } from "../support/sandbox.ts";

const [sandbox, management] = await Promise.all([
  useSandbox({ controller: false, agents: false }),
  startCluster(),
]);
afterAll(() => management.close());
const { gcp, kube } = sandbox;
const compute = computeAs(gcp);
sandbox.host.deleteNodeAfterSeconds = 0;
gcp.settings.preemptionSeconds = 0.5;

const capi = new ClusterApiStandIn(management.kube, kube, gcp);
await capi.serve("v1beta1");
void capi.run(management.signal, (error) => sandbox.log.warn({ error }, "The Cluster API stand-in failed"));

// nodetide has no more rights than the docs give it.
gcp.settings.permissions = { [CONTROLLER]: ["compute.instances.get", "compute.instances.list"] };
const manager = clusterHarness(management);
await manager.apply(parse(readFileSync("examples/gcp/cluster-api-role.yaml", "utf8")));
await manager.kubectl("create", "serviceaccount", "nodetide");
await manager.kubectl(
  "create",
  "rolebinding",
  "nodetide",
  "--clusterrole=nodetide-cluster-api",
  "--serviceaccount=default:nodetide",
);
const token = await manager.serviceAccountToken("default", "nodetide");
const kubeconfig = management.controlPlane.writeKubeconfig("nodetide.kubeconfig", token);

const startController = (env = {}) =>
  sandbox.startController(
    withEnv({
      NODETIDE_CLUSTER_API: "true",
      NODETIDE_MANAGEMENT_KUBECONFIG: kubeconfig,
      NODETIDE_CLUSTER_API_NAMESPACE: "default",
      ...env,
    }),
  );
const ref = (name) => ({ name, namespace: "default" });
const machine = (name) => management.kube.get(capi.kinds.machines, ref(name));
const vmNamed = (name) => gcp.instances().find((vm) => vm.name === name);
const stopped = (name) => eventually(() => vmNamed(name)?.status === "TERMINATED");

/** Waits until a set has `count` Machines with Nodes, none of them `former`, and returns their names. */
const joined = (set, count, former = []) =>
  eventually(async () => {
    const machines = (await capi.machinesOf(set)).filter(({ status }) => status?.nodeRef);
    const names = machines.map(({ metadata }) => metadata.name);
    return names.length === count && !names.some((name) => former.includes(name)) && names;
  });

async function addSet(name, count, options) {
  await capi.addSet(name, count, options);
  return joined(name, count);
}

/** Waits until one of these Machines has an Event that says why it is not replaced. */
const refusal = (names, words) =>
  eventually(async () => {
    const events = await management.kube.list(EVENTS, { fieldSelector: "reason=NotReplacing" });
    return events.some(
      ({ involvedObject, message }) => names.includes(involvedObject.name) && message.includes(words),
    );
  });

describe("under v1beta1", () => {
  let controller;

  test("a deleted VM comes back as a zombie, a dry run only says so, and nodetide cures it", async () => {
    const [zombie] = await addSet("zombie", 1);
    const { id } = vmNamed(zombie);
    const joiner = sandbox.clientFor(await capi.expireToken(zombie));
    // The API server remembers for some seconds that a token was good.
    await eventually(() =>
      expect(joiner.request({ method: "GET", path: "/api" })).rejects.toThrow("Unauthorized"),
    );
    joiner.close();
    await compute.delete(zombie);
    await eventually(() => vmNamed(zombie)?.status === "RUNNING" && vmNamed(zombie).id !== id);
    // The sandbox's cloud controller has done so, unless the new VM took the name first.
    await kube.delete(NODES, zombie);
    const log = join(sandbox.workspace.logFolder, "sandbox.log");
    await eventually(() =>
      expect(readFileSync(log, "utf8")).toMatch(new RegExp(`Unauthorized.*kubelet of ${zombie}`)),
    );

    const dryRun = await startController({ NODETIDE_DRY_RUN: "true" });
    await eventually(() => expect(dryRun.tail(50)).toContain("its Node is gone"));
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
    const [victim] = await addSet("stopped", 1);
    await sandbox.apply(
      deployment("ledger", { nodeSelector: { "kubernetes.io/hostname": victim } }),
      budget("ledger", { maxUnavailable: 0 }),
    );
    await sandbox.readyPods("ledger", 1);
    sandbox.interrupt(victim, "preempt");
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
      addSet("lost", 3),
      addSet("spared", 4),
      addSet("standard", 1, { spot: false }),
      addSet("paused", 1, paused),
      addSet("elsewhere", 1, { clusterName: "another" }),
    ]);
    const [controlPlane, ownerless, pausedItself, unreachable] = spared;
    const change = (name, patch) => management.kube.patch(capi.kinds.machines, ref(name), patch);
    await change(controlPlane, { metadata: { labels: { "cluster.x-k8s.io/control-plane": "" } } });
    await change(ownerless, { metadata: { ownerReferences: null } });
    await change(pausedItself, paused);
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

  test("a preempted Machine is deleted on the notice, and its drain is skipped only once the VM is off", async () => {
    sandbox.setAgents(true);
    const [victim] = await addSet("noticed", 1);
    // The agent starts a moment after its Node is there.
    await eventually(() => sandbox.host.find(victim).agent !== undefined);
    sandbox.setAgents(false);
    capi.holdDeletions = true;
    gcp.metadataOf(vmNamed(victim).id).update({ preempted: true });
    await eventually(async () => Boolean((await machine(victim)).metadata.deletionTimestamp));
    expect((await machine(victim)).metadata.annotations).toEqual({ "nodetide.io/loss": "Preempted" });

    await compute.stop(victim);
    await eventually(async () =>
      expect((await machine(victim)).metadata.annotations).toHaveProperty([
        "machine.cluster.x-k8s.io/exclude-node-draining",
      ]),
    );
    capi.holdDeletions = false;
    await joined("noticed", 1, [victim]);
  });
});
