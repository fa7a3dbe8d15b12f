// The controller, as a pod starts it, on a real API server that holds 5,000 nodes and 150,000 pods.
import { nodeGroupCrd } from "../src/api/crd.ts";
import { KubeClient } from "../src/kube/client.ts";
import { Informer } from "../src/kube/informer.ts";
import { LEASES, NODE_GROUPS, PODS } from "../src/kube/resources.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController } from "../src/runtime/signals.ts";
import { MINUTE, SECOND, sleep } from "../src/runtime/time.ts";
import { apply } from "../src/sandbox/apply.ts";
import { createAutoScalingGroup } from "../src/sandbox/auto-scaling-groups.ts";
import { startAws } from "../src/sandbox/aws/cloud.ts";
import { ControlPlane } from "../src/sandbox/control-plane/control-plane.ts";
import { isolation, launchInPod } from "../src/sandbox/environment.ts";
import { nodeGroup, pod } from "../src/sandbox/manifests.ts";
import { freePort } from "../src/sandbox/ports.ts";
import { Service } from "../src/sandbox/service.ts";
import { findBinaries } from "../src/sandbox/tools/binaries.ts";
import { Workspace } from "../src/sandbox/workspace.ts";
import { awsClients } from "../test/support/aws.ts";
import { PROGRAM, retry, waitFor } from "../test/support/cluster.ts";
import { countPods } from "./bare-calls.ts";
import { type Figure, median, secondsFor } from "./figure.ts";
import { fillCluster, PODS_PER_NODE, podName } from "./large-cluster.ts";
import { memoryMiB } from "./usage.ts";

const NODES = 5000;
const GROUPS = Array.from({ length: 50 }, (_, index) => `group-${index}`);
const SEARCHES = 3;
/** At full size, the search has read the cluster by then. */
const INTO_SEARCH_MS = 700;
const CHURN_SECONDS = 20;
const CHANGES_A_SECOND = 20;
const PATIENT = { timeoutMs: 10 * MINUTE, intervalMs: 250 };
/** The leader stops acting after two thirds of its 15 s lease. */
const ACTS_FOR_SECONDS = 10;

async function setScene(workspace: Workspace, nodes: number) {
  const controlPlane = await ControlPlane.start(workspace, await findBinaries(), {
    nodeGraceSeconds: 0,
    apiOnly: true,
  });
  const aws = await startAws({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 60, resumeSeconds: 60 });
  // The type whose room the Nodes report.
  const options = { size: 0, max: NODES, instanceType: "m5.4xlarge" };
  for (const name of GROUPS) await createAutoScalingGroup(aws.env, name, options);
  const machines = GROUPS.flatMap((group) => aws.addBareInstances(nodes / GROUPS.length, { group }));
  await fillCluster(controlPlane, workspace.folder, machines);
  const kube = new KubeClient(controlPlane.connection());
  await apply(kube, [nodeGroupCrd()]);
  // Only the first grows. Its machines never join, and searches would wait for those of a group that consolidates.
  const groups = GROUPS.map((name, index) => {
    const autoscaling = { maxSize: NODES, scaleDownAfter: "1h", priority: Number(index === 0) };
    return nodeGroup(name, { aws: { autoScalingGroup: name }, autoscaling });
  });
  await retry(() => apply(kube, groups));
  return { workspace, controlPlane, aws, kube };
}

type Scene = Awaited<ReturnType<typeof setScene>>;

/** With no scheduler here, the benchmark refuses the pod in its place. `answer` stands in for the controller. */
async function secondsToGrow({ kube, aws }: Scene, name: string, answer?: () => unknown): Promise<number> {
  const { metadata } = await kube.create(PODS, pod(name, { cpu: "15" }));
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
  const started = Date.now();
  await kube.patch(PODS, metadata, { status: { conditions } }, { subresource: "status" });
  await answer?.();
  const raise = await waitFor(
    () => aws.calls.find(({ action, at }) => action.endsWith("SetDesiredCapacity") && at >= started),
    PATIENT,
  );
  return (raise.at - started) / SECOND;
}

async function bareCalls(scene: Scene, nodes: number) {
  const { autoScaling, describeGroup } = awsClients(scene.aws.env);
  const { AutoScalingGroupName, DesiredCapacity } = await describeGroup(GROUPS[0]);
  const raise = () =>
    autoScaling.setDesiredCapacity({ AutoScalingGroupName, DesiredCapacity: DesiredCapacity + 1 });
  const list = async () => {
    const count = await countPods(scene.kube);
    if (count < nodes * PODS_PER_NODE) throw new Error(`The API server lists only ${count} pods`);
  };
  return { bareList: await secondsFor(list), bareGrow: await secondsToGrow(scene, "bare", raise) };
}

async function churn({ kube }: Scene, pods: number, signal: AbortSignal): Promise<void> {
  for (let change = 0; !signal.aborted; change++) {
    const ref = { name: podName((change * 7919) % pods), namespace: "default" };
    await Promise.all([
      kube.patch(PODS, ref, { metadata: { labels: { change: `${change}` } } }),
      sleep(SECOND / CHANGES_A_SECOND),
    ]);
  }
}

/** Lets the other groups consolidate, and refuses a pod during each search. No command is due within the hour. */
async function whileSearching(scene: Scene, controller: Service, nodes: number) {
  const logged = (message: string) =>
    controller
      .logs()
      .split("\n")
      .filter((line) => line.includes(message));
  const spec = { autoscaling: { consolidation: "Replace" } };
  await Promise.all(GROUPS.slice(1).map((name) => scene.kube.patch(NODE_GROUPS, { name }, { spec })));
  const ended = () => logged("Searched for savings");
  await waitFor(() => ended().some((line) => /commands=[1-9]/.test(line)), PATIENT);
  const toGrow: number[] = [];
  for (let tries = 0; toGrow.length < SEARCHES; tries++) {
    if (tries > 3 * SEARCHES) throw new Error("The searches end before a pod can be refused");
    const before = logged("Searching for savings").length;
    await waitFor(() => logged("Searching for savings").length > before, { ...PATIENT, intervalMs: 50 });
    await sleep((INTO_SEARCH_MS * nodes) / NODES);
    // Too late: that search is over.
    if (ended().length > before) continue;
    toGrow.push(await secondsToGrow(scene, `during-${toGrow.length}`));
    await waitFor(() => ended().length > before, PATIENT);
  }
  const steps = ended().map((line) => Number(/longest_step_ms=(\d+)/.exec(line)?.[1]) / SECOND);
  return { toGrowInSearch: median(toGrow), longestStep: median(steps) };
}

async function run(scene: Scene, nodes: number) {
  const { workspace, controlPlane, kube, aws } = scene;
  const done = childController();
  const renewals: number[] = [];
  const leases = new Informer(kube, LEASES, { log, fieldSelector: "metadata.name=nodetide-controller" });
  leases.onChange((lease) => renewals.push(Date.parse(lease?.spec?.renewTime ?? "")));
  void leases.run(done.signal);

  const port = String(await freePort());
  const env = {
    ...isolation(scene),
    ...aws.env,
    LOG_LEVEL: "debug",
    ENABLE_PROMETHEUS_SERVER: "true",
    PROMETHEUS_SERVER_PORT: port,
  };
  const asPod = { args: ["controller"], env, token: controlPlane.tokens.admin, namespace: "kube-system" };
  const launch = () => launchInPod(scene, PROGRAM, "controller", asPod);
  const started = performance.now();
  const controller = await new Service(workspace, { name: "controller", launch }).start();
  let churning: Promise<void> | undefined;
  try {
    await waitFor(async () => (await kube.list(NODE_GROUPS)).some(({ status }) => status?.unneeded), PATIENT);
    const firstPlan = (performance.now() - started) / SECOND;
    churning = churn(scene, nodes * PODS_PER_NODE, done.signal);
    await sleep(CHURN_SECONDS * SECOND);
    const toGrow = await secondsToGrow(scene, "large");
    const peakMiB = memoryMiB(controller, "VmHWM");
    const searching = await whileSearching(scene, controller, nodes);
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    renewals.push(Date.now());
    return {
      firstPlan,
      toGrow,
      peakMiB,
      ...searching,
      peakInSearchMiB: memoryMiB(controller, "VmHWM"),
      blocked: Number(/^nodejs_eventloop_lag_max_seconds (.+)$/m.exec(metrics)?.[1]),
      renewalGap: Math.max(...renewals.slice(1).map((at, index) => at - renewals[index])) / SECOND,
    };
  } finally {
    done.abort();
    await Promise.all([controller.kill(), churning]);
  }
}

async function measureAt(nodes: number) {
  const workspace = new Workspace();
  try {
    const scene = await setScene(workspace, nodes);
    const both = async () => ({ ...(await run(scene, nodes)), ...(await bareCalls(scene, nodes)) });
    return await both().finally(() => scene.aws.close());
  } finally {
    await workspace.close();
  }
}

export async function measure(): Promise<Figure[]> {
  const [tenth, full] = [await measureAt(NODES / 10), await measureAt(NODES)];
  const method = `5,000 nodes and 150,000 pods in ${GROUPS.length} groups on a real API server, with ${CHANGES_A_SECOND} pod changes a second; no scheduler or kubelets; one run`;
  const figure = (
    name: string,
    field: keyof typeof full,
    unit: string,
    { beside, target }: Partial<Figure>,
  ) => ({
    ...{ name, unit, target, method, value: full[field] },
    beside: { ...beside, "a tenth of the size": tenth[field] },
  });
  return [
    figure("Controller's peak resident memory", "peakMiB", "MiB", {
      target: Math.min(1024, 12 * tenth.peakMiB),
    }),
    figure("The same after searches for savings", "peakInSearchMiB", "MiB", { target: 1024 }),
    figure("Controller's start to its first full plan", "firstPlan", "s", {
      target: 12 * tenth.firstPlan,
      beside: { "a bare list of all pods": full.bareList },
    }),
    figure("Longest block of the event loop", "blocked", "s", { target: ACTS_FOR_SECONDS / 2 }),
    figure("Longest time between renewals of the lease", "renewalGap", "s", { target: ACTS_FOR_SECONDS }),
    figure("Pod refused to capacity requested", "toGrow", "s", {
      beside: { "the refusal and a bare SetDesiredCapacity": full.bareGrow },
    }),
    figure(`The same during a search for savings, median of ${SEARCHES}`, "toGrowInSearch", "s", {}),
    figure("Longest step of a search, median", "longestStep", "s", {}),
  ];
}
