// Queue mode under a burst: how fast every node is cordoned, and whether a leader's death loses anything.
import { readFileSync } from "node:fs";
import type { Node } from "../src/api/objects.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODES, PODS } from "../src/kube/resources.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController } from "../src/runtime/signals.ts";
import { MINUTE, SECOND } from "../src/runtime/time.ts";
import { createEventQueue, MANAGED } from "../src/sandbox/termination-handler.ts";
import { handMadeMachine } from "../test/support/cluster.ts";
import { DRAIN_HOOK, eventually, pod, startSandbox } from "../test/support/sandbox.ts";
import type { Figure } from "./figure.ts";

const BURST = 500;

type Sandbox = Awaited<ReturnType<typeof startSandbox>>;

interface Burst {
  /** Names the group, the queue and the Lease. */
  name: string;
  count: number;
  killLeader?: boolean;
  env?: Record<string, string>;
}

const until = <T>(check: () => T | Promise<T>) =>
  eventually(check, { timeoutMs: 3 * MINUTE, intervalMs: 500 });

/** Machines with a kubelet and one pod each, in a group with a termination hook. */
async function addFleet(sandbox: Sandbox, { name, count }: Burst) {
  await sandbox.createGroup(name, { size: 0, spot: true, tags: MANAGED, hookSeconds: 3600 });
  const fleet = sandbox.aws.addBareInstances(count, { group: name });
  await eachOf(fleet, 20, async ({ id, zone, nodeName }) => {
    await sandbox.startKubelet(handMadeMachine({ id, zone, nodeName })).joined;
    await sandbox.apply(pod(`${name}-${id}`, { nodeName, labels: { app: name }, stopSeconds: 1 }));
  });
  const notRunning = { labelSelector: `app=${name}`, fieldSelector: "status.phase!=Running" };
  await until(async () => (await sandbox.kube.list(PODS, notRunning)).length === 0);
  return fleet;
}

function cpuSecondsOf(pid: number | undefined): number {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ");
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

/** The watches on pods that the API server has open, as its own metrics say. */
async function podWatches({ kubectl }: Sandbox): Promise<number> {
  const lines = (await kubectl("get", "--raw", "/metrics")).split("\n");
  return lines
    .filter((line) => /^apiserver_longrunning_requests{.*resource="pods".*verb="WATCH"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

/** Half of the machines get a Spot warning, and the other half a termination hook, all in the same instant. */
export async function runBurst(sandbox: Sandbox, burst: Burst) {
  const { name, count, killLeader } = burst;
  const { aws, kube } = sandbox;
  const queue = await createEventQueue(aws, name, {
    "detail-type": ["EC2 Spot Instance Interruption Warning", "EC2 Instance-terminate Lifecycle Action"],
  });
  const fleet = await addFleet(sandbox, burst);
  const env = { QUEUE_URL: queue.url, LEADER_ELECT_LEASE_NAME: name, LABEL_NODES: "false", ...burst.env };
  const leader = await sandbox.startNodetide(["controller"], { env });
  await until(() => leader.logs().includes("Reading the queue"));
  const standby = killLeader ? await sandbox.startNodetide(["controller"], { env }) : undefined;
  await until(() => standby?.logs().includes("Starting the controller") ?? true);

  const watching = childController();
  const nodes = new Informer(kube, NODES, { log });
  void nodes.run(watching.signal);
  await nodes.ready;
  const waiting = new Set(fleet.map(({ nodeName }) => nodeName));
  let cordonedAt = Number.NaN;
  nodes.onChange((node: Node | undefined) => {
    if (!node?.spec?.unschedulable || !waiting.delete(node.metadata.name)) return;
    if (killLeader && waiting.size === Math.floor(count / 2)) void leader.kill();
    if (waiting.size === 0) cordonedAt = performance.now();
  }, watching.signal);

  const hooked = fleet.filter((_, index) => index % 2 === 1);
  const cpuBefore = killLeader ? 0 : cpuSecondsOf(leader.pid);
  const watchesBefore = await podWatches(sandbox);
  const started = performance.now();
  for (const [index, { id }] of fleet.entries()) if (index % 2 === 0) aws.interrupt(id, "spot");
  for (const { id: InstanceId } of hooked) {
    const input = { InstanceId, ShouldDecrementDesiredCapacity: true };
    void aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", input);
  }

  const unfinished = async () => {
    const completed = aws.calls
      .filter(({ action, error }) => action === "autoscaling:CompleteLifecycleAction" && !error)
      .flatMap(({ params }) => (params.LifecycleHookName === DRAIN_HOOK ? params.InstanceId : []));
    const pods = await kube.list(PODS, { labelSelector: `app=${name}` });
    const open = hooked.filter(({ id }) => !completed.includes(id)).map(({ nodeName }) => nodeName);
    return new Set([...waiting, ...open, ...pods.map(({ spec }) => spec?.nodeName)]).size;
  };
  // What has not happened by the end of these waits is counted as lost.
  await until(() => waiting.size === 0).catch(() => {});
  let watches = 0;
  await until(async () => {
    watches = Math.max(watches, (await podWatches(sandbox)) - watchesBefore);
    return (await queue.size()) === 0 && (await unfinished()) === 0;
  }).catch(() => {});
  const result = {
    cordonSeconds: (cordonedAt - started) / SECOND,
    doneSeconds: (performance.now() - started) / SECOND,
    cpuSeconds: killLeader ? Number.NaN : cpuSecondsOf(leader.pid) - cpuBefore,
    lost: await unfinished(),
    messagesLeft: await queue.size(),
    watches,
  };
  watching.abort();
  await Promise.all([leader.kill("SIGTERM"), standby?.kill("SIGTERM")]);
  await aws.call("events", "RemoveTargets", { Rule: name, Ids: ["queue"] });
  return result;
}

async function inFreshSandbox(burst: Burst) {
  // A long grace period spaces out the heartbeats of so many kubelets, which share the benchmark's cores.
  const sandbox = await startSandbox({ controller: false, agents: false, nodeGraceSeconds: 120 });
  sandbox.aws.settings.spotNoticeSeconds = 600;
  try {
    return await runBurst(sandbox, burst);
  } finally {
    await sandbox.close();
  }
}

export async function measure(): Promise<Figure[]> {
  const calm = await inFreshSandbox({ name: "burst", count: BURST });
  const killed = await inFreshSandbox({ name: "burst", count: BURST, killLeader: true });
  const method = `${BURST} nodes with a pod each; Spot warnings and termination hooks in one instant, through EventBridge and SQS`;
  const killing =
    "As above, with two replicas and default timings; SIGKILL to the leader when half are cordoned";
  return [
    { name: "Queue: all cordoned", value: calm.cordonSeconds, unit: "s", method, target: 10 },
    {
      name: "Queue: all drained, hooks completed, messages deleted",
      value: calm.doneSeconds,
      unit: "s",
      method,
    },
    { name: "Queue: the controller's CPU time", value: calm.cpuSeconds, unit: "s", method },
    { name: "Queue: most watches on pods during the drains", value: calm.watches, unit: "watches", method },
    {
      name: "Queue: interruptions lost with the leader",
      value: killed.lost + killed.messagesLeft,
      unit: "nodes",
      method: `${killing}. Counts a node not cordoned, a pod not evicted, a hook not completed or a message left`,
      target: 0,
    },
    { name: "Queue: all cordoned, leader killed", value: killed.cordonSeconds, unit: "s", method: killing },
  ];
}
