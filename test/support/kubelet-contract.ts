// What a kubelet does. The stand-in must pass these as a real one does: test/nodes/ runs them on that.
import { expect, test } from "vitest";
import type { Pod } from "../../src/api/objects.ts";
import { Informer } from "../../src/kube/informer.ts";
import { LEASES, NODES, PODS } from "../../src/kube/resources.ts";
import { patchStatus } from "../../src/sandbox/kubelet/status.ts";
import type { MachineSpec } from "../../src/sandbox/machine.ts";
import type { PodOptions } from "../../src/sandbox/manifests.ts";
import { type clusterHarness, handMadeMachine, isReady, pod, retry, waitFor } from "./cluster.ts";

export interface Machine {
  powerOn(): Promise<unknown>;
  powerOff(): Promise<unknown>;
  runs(pod: Pod): boolean;
  hasSentSigterm(pod: Pod): boolean;
}

const NEVER = 9999;
const AMPLE = 600;
const sleeps = (seconds: number) => ({ sleep: { seconds } });
const runsSleep = (seconds: number) => ({ exec: { command: ["sleep", String(seconds)] } });

// Load can only lengthen a wait, so each has a least time, and the exit code tells whether SIGKILL came.
const ENDINGS = [
  { name: "ends when it likes, within its grace period", stop: 2, grace: AMPLE, least: 2, exitCode: 0 },
  { name: "is killed after its grace period", stop: NEVER, grace: 3, least: 3, exitCode: 137 },
  { name: "has 2 s, however short its grace period", stop: NEVER, grace: 1, least: 2, exitCode: 137 },
  { name: "waits for a sleep hook", preStop: sleeps(3), stop: 0, grace: AMPLE, least: 3, exitCode: 0 },
  {
    name: "gets SIGTERM after an exec hook",
    preStop: runsSleep(2),
    stop: 2,
    grace: AMPLE,
    least: 4,
    exitCode: 0,
  },
  {
    name: "spends its grace period on its hook too",
    preStop: sleeps(7),
    stop: 7,
    grace: 8,
    least: 9,
    exitCode: 137,
  },
  {
    name: "has its hook cut off, and then 2 s",
    preStop: runsSleep(NEVER),
    stop: NEVER,
    grace: 3,
    least: 5,
    exitCode: 137,
  },
];

const containerOf = (one: Pod) => one.status.containerStatuses?.[0];

/** `image` has a shell, where containers really run. */
export function kubeletContract(
  cluster: ReturnType<typeof clusterHarness>,
  image: string,
  machineFor: (spec: MachineSpec) => Machine,
) {
  const { kube, log, signal } = cluster;
  const history = new Map<string, (Pod & { seenAt: number })[]>();
  const pods = new Informer(kube, PODS, { log });
  pods.onChange((one) => {
    if (one)
      history.set(one.metadata.uid, [
        ...(history.get(one.metadata.uid) ?? []),
        { ...one, seenAt: Date.now() },
      ]);
  });
  void pods.run(signal);

  let serial = 0;
  function manifest(nodeName: string, options: PodOptions & { preStop?: object } = {}) {
    const { stopSeconds = 0, preStop, spec } = options;
    const script = `trap 'echo SIGTERM; sleep ${stopSeconds}; exit 0' TERM; : >/up; sleep ${NEVER} & wait`;
    // Not Ready before the trap is set.
    const postStart = { exec: { command: ["sh", "-c", "until [ -e /up ]; do sleep 0.1; done"] } };
    const containers = [
      { name: "main", image, command: ["sh", "-c", script], lifecycle: { postStart, preStop } },
    ];
    return pod(`contract-${++serial}`, { ...options, nodeName, spec: { containers, ...spec } });
  }

  async function boot() {
    const spec = handMadeMachine();
    const machine = machineFor(spec);
    await machine.powerOn();
    const node = await cluster.readyNode(spec.nodeName);
    async function run(options?: Parameters<typeof manifest>[1]) {
      const wanted = manifest(spec.nodeName, options);
      await cluster.apply(wanted);
      return (await cluster.readyPods(wanted.metadata.name, 1))[0];
    }
    return { name: spec.nodeName, node, machine, run };
  }

  let booting: ReturnType<typeof boot>;
  const shared = () => {
    booting ??= boot();
    return booting;
  };

  const statesUntilGone = ({ metadata }: Pod) =>
    waitFor(() => {
      const states = history.get(metadata.uid);
      return !!states && !pods.get(`default/${metadata.name}`) && states;
    });

  const setCondition = async (name: string, type: string, status: string) =>
    patchStatus(
      kube,
      NODES,
      { ...(await kube.get(NODES, name)), status: { conditions: [{ type, status }] } },
      signal,
    );

  test.concurrent.each(ENDINGS)("a deleted pod $name", async ({ preStop, stop, grace, least, exitCode }) => {
    const running = await (await shared()).run({ preStop, stopSeconds: stop, graceSeconds: grace });
    const deletedAt = Date.now();
    await kube.delete(PODS, running.metadata);
    const states = (await statesUntilGone(running)).filter(({ metadata }) => metadata.deletionTimestamp);
    const end = states.findIndex((state) => containerOf(state).state.terminated);
    expect(states[end].seenAt - deletedAt).toBeGreaterThanOrEqual(least * 1000);
    const whileStopping = states.slice(0, end).map((state) => `${state.status.phase} ${isReady(state)}`);
    expect(new Set(whileStopping)).toEqual(new Set(["Running true"]));
    const last = states.at(-1);
    expect([last.status.phase, isReady(last), containerOf(last).state.terminated.exitCode]).toEqual([
      exitCode ? "Failed" : "Succeeded",
      false,
      exitCode,
    ]);
  });

  test.concurrent("a second deletion with a shorter grace period does not hurry a pod", async () => {
    const { run, machine } = await shared();
    const running = await run({ stopSeconds: 6, graceSeconds: AMPLE });
    await kube.delete(PODS, running.metadata);
    await waitFor(() => machine.hasSentSigterm(running));
    await kube.delete(PODS, running.metadata, { gracePeriodSeconds: 1 });
    expect((await statesUntilGone(running)).at(-1).status.phase).toBe("Succeeded");
  });

  test.concurrent("a stopping pod that is deleted by force runs on", async () => {
    const { run, machine } = await shared();
    const running = await run({ stopSeconds: NEVER, graceSeconds: AMPLE });
    await kube.delete(PODS, running.metadata);
    await waitFor(() => machine.hasSentSigterm(running));
    await kube.delete(PODS, running.metadata, { gracePeriodSeconds: 0 });
    // The kubelet has heard of it by the time that it starts a later pod.
    await run();
    expect([await kube.get(PODS, running.metadata), machine.runs(running)]).toEqual([undefined, true]);
  });

  test.concurrent("a kubelet mends its own Node condition, and keeps another's", async () => {
    const { name } = await boot();
    await setCondition(name, "KernelDeadlock", "True");
    await setCondition(name, "Ready", "False");
    const { status } = await cluster.readyNode(name);
    expect(status.conditions).toContainEqual(
      expect.objectContaining({ type: "KernelDeadlock", status: "True" }),
    );
  });

  test.concurrent("a NoExecute taint ends pods gracefully, spares those that tolerate it, and bars new ones", async () => {
    const { name, run, machine } = await boot();
    const [plain, tolerant] = await Promise.all([
      run({ preStop: sleeps(1), stopSeconds: 1, graceSeconds: AMPLE }),
      run({ spec: { tolerations: [{ key: "leaving", operator: "Exists" }] } }),
    ]);
    await cluster.kubectl("taint", "node", name, "leaving:NoExecute");
    const states = await statesUntilGone(plain);
    expect(
      states.find(({ metadata }) => metadata.deletionTimestamp).metadata.deletionGracePeriodSeconds,
    ).toBe(AMPLE);
    expect(states.at(-1).status).toMatchObject({
      phase: "Succeeded",
      conditions: expect.arrayContaining([expect.objectContaining({ reason: "DeletionByTaintManager" })]),
    });
    const late = await statesUntilGone(await kube.create(PODS, manifest(name)));
    // Its last phase depends on whether the kubelet refuses it before the taint manager deletes it.
    expect(late.some(isReady)).toBe(false);
    expect(machine.runs(tolerant)).toBe(true);
  });

  test.concurrent("after a power cut, nothing is confirmed until a new boot takes the Node over", async () => {
    const { name, node, run, machine } = await boot();
    const [server, job, deleted] = await Promise.all([
      run(),
      run({ spec: { restartPolicy: "Never" } }),
      run(),
    ]);
    await cluster.kubectl("cordon", name);
    await machine.powerOff();
    await kube.delete(PODS, deleted.metadata);
    await cluster.readyPods(server.metadata.name, 0);
    expect(isReady(await kube.get(NODES, name))).toBe(false);
    for (const { metadata } of [server, job, deleted]) {
      expect((await kube.get(PODS, metadata)).status.phase).toBe("Running");
    }

    await machine.powerOn();
    const after = await cluster.readyNode(name);
    expect(after).toMatchObject({ metadata: { uid: node.metadata.uid }, spec: { unschedulable: true } });
    expect(after.status.nodeInfo.bootID).not.toBe(node.status.nodeInfo.bootID);
    await statesUntilGone(deleted);
    await retry(async () => {
      const restarted = await kube.get(PODS, server.metadata);
      expect([isReady(restarted), containerOf(restarted).restartCount]).toEqual([true, 1]);
      expect((await kube.get(PODS, job.metadata)).status.phase).toBe("Failed");
    });
  });

  test.concurrent("a deleted Node comes back only with a new boot", async () => {
    const [{ name, node, machine }, witness] = await Promise.all([boot(), shared()]);
    await kube.delete(NODES, name);
    const renewals = new Set();
    const lease = { namespace: "kube-node-lease", name: witness.name };
    await waitFor(async () => renewals.add((await kube.get(LEASES, lease))?.spec.renewTime).size > 3);
    expect(await kube.get(NODES, name)).toBeUndefined();
    await machine.powerOff();
    await machine.powerOn();
    expect((await cluster.readyNode(name)).metadata.uid).not.toBe(node.metadata.uid);
  });
}
