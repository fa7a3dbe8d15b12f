// Recovery beside Cluster API's own core controller. Only the GCP provider and Compute Engine are simulated.

import { readFileSync } from "node:fs";
import { expect, onTestFailed, test } from "vitest";
import { EVENTS, NODES } from "../../src/kube/resources.ts";
import { INFRASTRUCTURE, kindsOf, PROVIDER_KINDS } from "../support/cluster-api/kinds.ts";
import { gcpMachineOf, machineOf, machineSetOf } from "../support/cluster-api/objects.ts";
import { startRealCore, whyNoRealCore } from "../support/cluster-api/real-core.ts";
import { useScene } from "../support/cluster-api/scene.ts";
import { computeAs } from "../support/compute.ts";
import { budget, deployment, retry, waitFor } from "../support/sandbox.ts";

const scene = whyNoRealCore ? undefined : await useScene();
const kinds = kindsOf("v1beta2");
const CLUSTER = { name: "sandbox", namespace: "default" };
const ofCluster = { "cluster.x-k8s.io/cluster-name": CLUSTER.name };

const manifest = ({ apiVersion, kind }, name, spec, labels?) => ({
  apiVersion,
  kind,
  metadata: { name, labels },
  spec,
});
const provided = ({ kind }, name) => ({ apiGroup: INFRASTRUCTURE, kind, name });
const machineSpec = (infrastructureRef) => ({
  clusterName: CLUSTER.name,
  bootstrap: { dataSecretName: "made-by-the-provider" },
  infrastructureRef,
});

/** Cluster API deletes no Node of a cluster that has no control-plane Machine, so this has one. */
async function createCluster({ management, sandbox }) {
  const controlPlaneEndpoint = { host: "127.0.0.1", port: sandbox.controlPlane.port };
  const spot = { provisioningModel: "Spot", instanceTerminationAction: "DELETE" };
  await management.apply(
    {
      apiVersion: "v1",
      kind: "Secret",
      type: "cluster.x-k8s.io/secret",
      metadata: { name: `${CLUSTER.name}-kubeconfig`, labels: ofCluster },
      stringData: { value: readFileSync(sandbox.kubeconfig, "utf8") },
    },
    manifest(PROVIDER_KINDS.clusters, CLUSTER.name, { controlPlaneEndpoint }),
    manifest(PROVIDER_KINDS.machines, "control", { provisioningModel: "Standard" }),
    manifest(PROVIDER_KINDS.templates, "spot", { template: { spec: spot } }),
  );
  await management.kube.patch(
    PROVIDER_KINDS.clusters,
    CLUSTER,
    { status: { ready: true } },
    { subresource: "status" },
  );
  await retry(() =>
    management.apply(
      manifest(kinds.clusters, CLUSTER.name, {
        infrastructureRef: provided(PROVIDER_KINDS.clusters, CLUSTER.name),
      }),
      manifest(kinds.machines, "control", machineSpec(provided(PROVIDER_KINDS.machines, "control")), {
        "cluster.x-k8s.io/control-plane": "",
      }),
      manifest(kinds.deployments, "workers", {
        clusterName: CLUSTER.name,
        replicas: 3,
        selector: { matchLabels: ofCluster },
        template: {
          metadata: { labels: ofCluster },
          spec: machineSpec(provided(PROVIDER_KINDS.templates, "spot")),
        },
      }),
    ),
  );
}

async function expectStandInToMatch({ kube }, name) {
  const [[deployment], [set]] = await Promise.all([kube.list(kinds.deployments), kube.list(kinds.sets)]);
  const machine = await kube.get(kinds.machines, { ...CLUSTER, name });
  expect(set).toMatchObject(machineSetOf("v1beta2", deployment, set.metadata.name));
  expect(machine).toMatchObject(machineOf("v1beta2", set, name));
  expect(await kube.get(PROVIDER_KINDS.machines, machine.metadata)).toMatchObject(
    gcpMachineOf("v1beta2", machine, "Spot"),
  );
}

test("each lost Spot Machine comes back once and leaves nothing behind, unless its cluster is paused", async ({
  skip,
}) => {
  if (!scene) skip(whyNoRealCore);
  const { sandbox, management, vmNamed } = scene;
  // No cloud controller: a Node goes only if Cluster API deletes it.
  sandbox.host.deleteNodeAfterSeconds = undefined;
  const core = await startRealCore(management);
  onTestFailed(() => console.error(core.tail(40)));
  await createCluster(scene);

  const namesOf = (objects) => objects.map((one) => one.metadata?.name ?? one.name).sort();
  const seen = new Set();
  /** Waits until Machines, GCPMachines, VMs, disks and Nodes match one to one, and returns the workers. */
  const whole = (former = []) =>
    retry(async () => {
      const machines = await management.kube.list(kinds.machines);
      const names = namesOf(machines);
      for (const name of names) seen.add(name);
      expect(names.filter((name) => !former.includes(name))).toHaveLength(4);
      expect(machines.map(({ status }) => status?.phase)).toEqual(Array(4).fill("Running"));
      const parts = [
        await management.kube.list(PROVIDER_KINDS.machines),
        await sandbox.kube.list(NODES),
        sandbox.gcp.instances(),
        sandbox.gcp.disks(),
      ];
      expect(parts.map(namesOf)).toEqual(parts.map(() => names));
      return names.filter((name) => name !== "control");
    });
  const [preempted, stopped, held] = await whole();
  await expectStandInToMatch(management, held);
  await sandbox.apply(
    deployment("ledger", { nodeSelector: { "kubernetes.io/hostname": stopped } }),
    budget("ledger", { maxUnavailable: 0 }),
  );
  await Promise.all([sandbox.readyPods("ledger", 1), scene.expireToken(preempted)]);

  // Left to itself, the provider makes the VM again, and Cluster API keeps a Machine that will never work.
  const { id } = vmNamed(preempted);
  sandbox.interrupt(preempted, "preempt");
  await waitFor(() => vmNamed(preempted)?.status === "RUNNING" && vmNamed(preempted).id !== id);
  const controller = await scene.startController();
  await waitFor(() => controller.logs().includes("its VM was made again"));
  const compute = computeAs(sandbox.gcp);
  await compute.stop(stopped);
  expect(await whole([preempted, stopped])).toContain(held);

  const pause = (paused) => management.kube.patch(kinds.clusters, CLUSTER, { spec: { paused } });
  await pause(true);
  await compute.stop(held);
  await waitFor(() => vmNamed(held).status === "TERMINATED");
  await scene.refusal([held], "its Cluster is paused");
  const { metadata } = await management.kube.get(kinds.machines, { ...CLUSTER, name: held });
  expect([metadata.deletionTimestamp, metadata.annotations?.["nodetide.io/loss"]]).toEqual([
    undefined,
    undefined,
  ]);
  await pause(false);
  await whole([held]);

  const replaced = await management.kube.list(EVENTS, { fieldSelector: "reason=Replacing" });
  expect(namesOf(replaced.map(({ involvedObject }) => involvedObject))).toEqual([preempted, stopped, held]);
  expect(seen.size).toBe(4 + 3);
});
