// The group reconciler and the autoscaler in this process, one step at a time, on a clock that the test moves.
// The control plane is real, and the clouds are reached through their SDKs. No agent runs.

import { pino } from "pino";
import { afterEach, beforeEach, expect } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { keyOf, versionOf } from "../../src/api/objects.ts";
import { command } from "../../src/cli/commands/controller.ts";
import { createLeader, createReplica } from "../../src/controller/main.ts";
import { BUDGETS, EVENTS, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { loadClouds } from "../../src/providers/index.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { childController } from "../../src/runtime/signals.ts";
import { SECOND, sleep } from "../../src/runtime/time.ts";
import { TestClock } from "./clock.ts";
import { tieToTests } from "./cluster.ts";
import { groupIn } from "./groups.ts";
import { CONTROLLER, isReady, startSandbox, untilPasses, waitFor } from "./sandbox.ts";

export { budget, daemonSet, deployment, isReady, nodeGroup, pod } from "./sandbox.ts";

const clouds = await loadClouds((cloud) => cloud.controller());
const DEFAULTS = Object.fromEntries(Object.entries(command.settings).map(([key, one]) => [key, one.default]));
const WORKLOADS = ["apps/v1/deployments", "apps/v1/replicasets", "apps/v1/daemonsets", "batch/v1/jobs"];

/** `flags` are the controller's settings, parsed: `{ joinTimeout: 60_000, dryRun: true }`. */
async function startController(sandbox, clock: TestClock, lines: string[], flags: object) {
  const values = {
    ...DEFAULTS,
    clusterName: "sandbox",
    leaderElect: false,
    gcpEndpoint: process.env.NODETIDE_GCP_ENDPOINT,
    ...flags,
  };
  const life = childController(sandbox.signal);
  const { signal } = life;
  const log = pino(
    { base: null, timestamp: false, serializers: { error: messageOf } },
    { write: (line) => lines.push(line.trim()) },
  );
  const connection = sandbox.controlPlane.connection();
  const replica = await createReplica({
    flags: values,
    given: new Set(),
    clouds,
    connection,
    log,
    clock,
    signal,
  });
  await replica.context.cache.ready();
  await replica.context.cache.currentWorkloads();
  const leader = createLeader(replica, signal);
  // Only a step reconciles and plans. The controller's own queues, which the end of a drain wakes, would overlap it.
  const { nodeGroups, autoscaler } = leader;
  const [reconcile, plan] = [nodeGroups.reconcile.bind(nodeGroups), autoscaler.plan.bind(autoscaler)];
  nodeGroups.reconcile = autoscaler.plan = async () => {};
  const stop = () => {
    life.abort();
    for (const { context } of [replica, leader]) context.kube.close();
  };
  return { ...leader, reconcile, plan, stop };
}

/**
 * One control plane for a file: `const world = await useWorld()` at its top. Each test gets a new controller
 * with default settings and an empty cluster, and fails if nodetide had a machine stopped under a pod.
 * Give each test's group a name of its own.
 */
export async function useWorld() {
  const clock = new TestClock();
  const sandbox = await startSandbox({ controller: false, agents: false, clock, nodeGraceSeconds: 120 });
  const { kube, host, aws } = sandbox;
  Object.assign(process.env, sandbox.cloudEnv(CONTROLLER));
  const awsSettings = structuredClone(aws.settings);
  const gcpSettings = structuredClone(sandbox.gcp.settings);
  const { quirks, deleteNodeAfterSeconds } = host;
  const lines: string[] = [];
  let controller: Awaited<ReturnType<typeof startController>> | undefined;

  /** What runs in real time (kubelets, pods, the controller's caches) catches up before the clock moves on. */
  async function catchUp() {
    const { cache } = controller?.context ?? {};
    const watched = [
      [NODES, cache?.nodes],
      [PODS, cache?.workloads.pods],
      [BUDGETS, cache?.workloads.budgets],
      [NODE_GROUPS, cache?.groups],
    ];
    const lists = await Promise.all(watched.map(([kind]) => kube.list(kind)));
    const shows = (store, listed) =>
      listed.every((one) => store.get(keyOf(one)) && versionOf(store.get(keyOf(one))) >= versionOf(one)) &&
      store.list().filter(({ metadata }) => metadata.resourceVersion).length === listed.length;
    return watched.every(([, store], index) => !store || shows(store, lists[index])) && !isJoining(lists[0]);
  }

  /** Each kubelet's first registration is waited for; a test may do what it likes to the Node afterwards. */
  const registered = new WeakSet();
  function isJoining(nodes) {
    return host.machines().some(({ kubelet, spec, state }) => {
      if (state !== "running" || spec.neverJoins || (kubelet && registered.has(kubelet))) return false;
      if (!kubelet) return spec.mayStartKubelet();
      const node = nodes.find(({ metadata }) => metadata.name === spec.nodeName);
      const held = node?.spec.taints?.some(({ key }) => key === "node.kubernetes.io/not-ready");
      if (node && isReady(node) && !held) registered.add(kubelet);
      return !registered.has(kubelet);
    });
  }

  /** Reconciles every NodeGroup once, and plans once in each direction. A failure is logged, as it is in the controller. */
  async function step() {
    // A kubelet that is refused never registers, so this wait has an end.
    await waitFor(catchUp, { intervalMs: 10, timeoutMs: 10_000 }).catch(() => {
      for (const { kubelet } of host.machines()) if (kubelet) registered.add(kubelet);
    });
    if (!controller) return;
    const { context, reconcile, plan, autoscaler } = controller;
    const note = (error) => lines.push(`FAILED: ${messageOf(error)}`);
    await Promise.all(context.records.list().map(({ metadata }) => reconcile(metadata.name).catch(note)));
    for (const direction of ["up", "down"] as const) await plan(direction).catch(note);
    await autoscaler.consolidator.reconcile().catch(note);
  }

  const isDraining = () =>
    controller?.context.records
      .list()
      .some(({ status }) => status?.ledger?.removals.some(({ state }) => state === "Draining"));

  /** Steps, moving the clock by `every` each time, until `check` passes as for `untilPasses`. Returns its value. */
  const until = <T>(check: () => T | Promise<T>, { every = 2 * SECOND, timeoutMs = 40_000 } = {}) =>
    untilPasses(
      Object.assign(
        async () => {
          await step();
          await clock.advance(every);
          return check();
        },
        { toString: () => String(check) },
      ),
      { intervalMs: 15, timeoutMs },
    );

  /** Steps through `ms` of the clock. Each step costs some 50 ms, so choose `every` as long as the test allows. */
  async function runFor(ms: number, every = 30 * SECOND) {
    for (const end = clock.now() + ms; clock.now() < end; await clock.advance(every)) {
      await step();
      // Drains run in real time, beside the steps.
      if (isDraining()) await sleep(100);
    }
    await step();
  }

  function stopController() {
    controller?.stop();
    controller = undefined;
  }

  /** As after a crash: nothing in memory survives. */
  async function restartController(flags = {}) {
    stopController();
    controller = await startController(sandbox, clock, lines, flags);
  }

  const removeAll = (path: string) =>
    kube.request({ method: "DELETE", path, body: { gracePeriodSeconds: 0 } });

  async function emptyEverything() {
    for (const { metadata } of await kube.list(NODE_GROUPS)) {
      await kube.patch(NODE_GROUPS, metadata.name, { metadata: { finalizers: null } }).catch(() => {});
    }
    await removeAll("/apis/nodetide.io/v1alpha1/nodegroups");
    for (const path of [...WORKLOADS, "policy/v1/poddisruptionbudgets"]) {
      await removeAll(`/apis/${path.replace(/\/(\w+)$/, "/namespaces/default/$1")}`);
    }
    for (const name of ["default", "kube-system"]) await removeAll(`/api/v1/namespaces/${name}/pods`);
    for (const settings of [aws.settings, sandbox.gcp.settings]) {
      for (const key of Object.keys(settings)) delete settings[key];
    }
    Object.assign(aws.settings, structuredClone(awsSettings));
    Object.assign(sandbox.gcp.settings, structuredClone(gcpSettings));
    Object.assign(host, { quirks, deleteNodeAfterSeconds });
    const { AutoScalingGroups } = await aws.call("autoscaling", "DescribeAutoScalingGroups", {
      MaxRecords: 100,
    });
    for (const { AutoScalingGroupName } of AutoScalingGroups) {
      await aws
        .call("autoscaling", "DeleteAutoScalingGroup", { AutoScalingGroupName, ForceDelete: true })
        .catch(() => {});
    }
    await clock.advance(60 * SECOND);
    for (const { spec } of host.machines()) host.powerOff(spec.id, { state: "terminated", cause: "cloud" });
    await removeAll("/api/v1/nodes");
    clock.reset();
  }

  beforeEach(async ({ onTestFailed }) => {
    lines.length = 0;
    onTestFailed(() => console.error(`--- the controller\n${lines.slice(-40).join("\n")}`));
    await restartController();
  });
  afterEach(async () => {
    stopController();
    const violations = host.violations.splice(0);
    await emptyEverything();
    host.violations.length = 0;
    expect(violations, "undrained machines").toEqual([]);
  });
  tieToTests(sandbox);

  /** As `groupIn`, with waits that step the controller. */
  function group(name: string) {
    const base = groupIn(sandbox, name);
    const conditionNow = async (type: string) =>
      (await base.object()).status?.conditions?.find((one) => one.type === type);
    const inService = () => base.instances(/^InService$/);
    return {
      ...base,
      inService,
      conditionNow,
      status: async () => (await base.object()).status ?? {},

      /** Steps until the condition has this status, and returns it. */
      condition: (type: string, status: "True" | "False", reason?: string, pace?: { every: number }) =>
        until(async () => {
          const found = await conditionNow(type);
          expect(found).toMatchObject({ status, ...(reason && { reason }) });
          return found;
        }, pace),

      /** Steps until `size` machines are in service, Ready and labelled, `warm` are in the pool, and there are no others. */
      settled: (size: number, warm = 0, pace?: { every: number }) =>
        until(async () => {
          const { status = {} } = await base.object();
          const nodes = await kube.list(NODES, { labelSelector: `${LABELS.nodeGroup}=${name}` });
          expect({
            inService: inService().length,
            all: base.instances().length,
            ready: status.ready,
            warm: status.warm,
            labelled: nodes.length >= size,
            removals: status.ledger?.removals ?? [],
          }).toEqual({ inService: size, all: size + warm, ready: size, warm, labelled: true, removals: [] });
          return inService();
        }, pace),

      /** The messages of the Events with this reason that the group has had so far. */
      async events(reason: string) {
        await controller?.context.events.flush();
        const fieldSelector = `involvedObject.name=${name},reason=${reason}`;
        return (await kube.list(EVENTS, { fieldSelector })).map(({ message }) => message);
      },
    };
  }

  return {
    ...sandbox,
    ...{ clock, step, until, runFor, group, stopController, restartController },
    /** What the controller has logged in this test, a JSON object on each line. */
    logLines: lines,
    get term() {
      return controller?.context;
    },
    /** The controller's calls to AWS that are not reads. */
    awsWrites: (since = 0) =>
      aws.calls
        .slice(since)
        .filter(({ caller, action }) => caller === CONTROLLER && !/:(Describe|Get|List)/.test(action)),
  };
}
