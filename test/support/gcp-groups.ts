import { expect } from "vitest";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { seededRandom } from "../../src/sandbox/faults.ts";
import { CONTROLLER, isReady, nodeGroup, retry, type startSandbox, waitFor } from "./sandbox.ts";

export const ZONES = ["us-central1-a", "us-central1-b"];

export const gcpGroup = (name: string, spec: object, gcp: object = {}) =>
  nodeGroup(name, {
    gcp: { project: "sandbox", zones: ZONES, instanceTemplate: "workers", provisioningModel: "Spot", ...gcp },
    ...spec,
  });

/** Looks at GCP groups from outside: the simulated cloud's true state, and the cluster's. */
export function watchGcpGroups(sandbox: Awaited<ReturnType<typeof startSandbox>>) {
  const { gcp, kube } = sandbox;
  const isOf = (group: string, name = "") => new RegExp(`^${group}-[0-9a-f]{10}$`).test(name);
  const vmsOf = (group: string) => gcp.instances().filter(({ name }) => isOf(group, name));
  const names = (objects: { name: string }[]) => objects.map(({ name }) => name).sort();

  /** Rejects unless VMs, disks, Nodes and status all agree on `size` machines, none of them `former`. */
  async function isSettled(group: string, size: number, former: string[] = []) {
    const nodes = (await kube.list(NODES)).filter(({ metadata }) => isOf(group, metadata.name));
    const { status } = await kube.get(NODE_GROUPS, group);
    const vms = vmsOf(group);
    expect(vms.map((vm) => vm.status)).toEqual(Array(size).fill("RUNNING"));
    expect(names(vms).filter((name) => former.includes(name))).toEqual([]);
    expect(names(nodes.map(({ metadata }) => metadata))).toEqual(names(vms));
    expect(names(gcp.disks().filter(({ name }) => isOf(group, name)))).toEqual(names(vms));
    expect(nodes.every((node) => isReady(node) && !node.spec.unschedulable)).toBe(true);
    expect(status).toMatchObject({ replicas: size, ready: size, ledger: { target: size, removals: [] } });
    expect(status.ledger.gcp).toMatchObject({ launches: [], deletions: [] });
    return names(vms);
  }

  return {
    vmsOf,

    insertsOf: (group: string) =>
      gcp.calls.filter(
        ({ action, caller, params }) =>
          action === "compute.instances.create" && caller === CONTROLLER && isOf(group, params.body.name),
      ),

    isSettled,
    settled: (...expected: Parameters<typeof isSettled>) => retry(() => isSettled(...expected)),
  };
}

interface Storm {
  size: number;
  preemptions: number;
  seed: number;
}

/**
 * Preempts VMs of two groups, one that deletes them and one that stops them, and kills the controller in the
 * middle of its calls to the cloud. Rejects unless everything agrees afterwards.
 */
export async function preemptionStorm(sandbox: Awaited<ReturnType<typeof startSandbox>>, storm: Storm) {
  const { gcp, controller } = sandbox;
  const { vmsOf, insertsOf, settled } = watchGcpGroups(sandbox);
  const random = seededRandom(storm.seed);
  const groups = { "storm-delete": "Delete", "storm-stop": "Stop" };
  const names = Object.keys(groups);
  for (const [name, instanceTerminationAction] of Object.entries(groups))
    await sandbox.apply(gcpGroup(name, { replicas: storm.size }, { instanceTerminationAction }));
  await Promise.all(names.map((name) => settled(name, storm.size)));

  let kills = 0;
  let armed: "beforeCall" | "afterCall" | undefined;
  let restarted: Promise<unknown> = Promise.resolve();
  for (const moment of ["beforeCall", "afterCall"] as const) {
    gcp.settings[moment] = async ({ action, caller }) => {
      if (armed !== moment || caller !== CONTROLLER || !/instances\.(create|delete)/.test(action)) return;
      armed = undefined;
      kills++;
      const killed = controller.kill();
      restarted = killed.then(() => controller.start());
      await killed;
    };
  }

  const preempted: string[] = [];
  while (preempted.length < storm.preemptions) {
    const group = names[Math.floor(random() * names.length)];
    const victims = await waitFor(() => {
      const running = vmsOf(group).filter(
        ({ name, status }) => status === "RUNNING" && !preempted.includes(name),
      );
      return running.length > storm.size / 2 && running;
    });
    if (random() < 0.25) armed = random() < 0.5 ? "beforeCall" : "afterCall";
    const { id, name } = victims[Math.floor(random() * victims.length)];
    gcp.interrupt(id, "preempt");
    preempted.push(name);
  }
  await Promise.all(names.map((name) => settled(name, storm.size, preempted)));
  Object.assign(gcp.settings, { beforeCall: undefined, afterCall: undefined });
  await restarted;

  const made = new Set(names.flatMap(insertsOf).map(({ params }) => params.body.name)).size;
  return { kills, surplusVms: made - names.length * storm.size - storm.preemptions };
}
