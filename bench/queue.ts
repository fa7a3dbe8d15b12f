// Queue mode under a burst: how fast every node is cordoned, and whether a leader's death loses anything.
import type { Node } from "../src/api/objects.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODES } from "../src/kube/resources.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController } from "../src/runtime/signals.ts";
import { SECOND } from "../src/runtime/time.ts";
import type { Env } from "../src/sandbox/environment.ts";
import type { Service } from "../src/sandbox/service.ts";
import type { Figure } from "./figure.ts";
import type { Peers } from "./peer-settings.ts";
import { peerName } from "./peers.ts";
import { addFleet, type Fleet, until } from "./queue-fleet.ts";
import { answerWithBareCalls, startQueueHandler, startReplicas } from "./queue-responders.ts";
import { cpuMs } from "./usage.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const BURST = 500;
/** At its 5 API calls a second, the handler would outlast the wait for a full burst. */
const PEER_BURST = 50;
const DONE = "all drained, hooks completed, messages deleted";

interface Burst {
  /** Names the group, the queue and the Lease. */
  name: string;
  count: number;
  killLeader?: boolean;
  env?: Env;
  /** In nodetide's place: the handler at this path, or the bare API calls. */
  peer?: string;
  bare?: boolean;
}

/** The watches on pods that the API server has open, as its own metrics say. */
async function podWatches({ kubectl }: Bench): Promise<number> {
  const lines = (await kubectl("get", "--raw", "/metrics")).split("\n");
  return lines
    .filter((line) => /^apiserver_longrunning_requests{.*resource="pods".*verb="WATCH"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

async function startResponders(bench: Bench, { name, queue }: Fleet, burst: Burst): Promise<Service[]> {
  if (burst.bare) return [];
  const env = { QUEUE_URL: queue.url, LEADER_ELECT_LEASE_NAME: name, LABEL_NODES: "false", ...burst.env };
  if (burst.peer) return [await startQueueHandler(bench, burst.peer, env)];
  return startReplicas(bench, env, burst.killLeader);
}

export async function runBurst(bench: Bench, burst: Burst) {
  const { name, count, killLeader, bare } = burst;
  const fleet = await addFleet(bench, name, count);
  const responders = await startResponders(bench, fleet, burst);
  const [leader] = responders;

  const watching = childController();
  const nodes = new Informer(bench.kube, NODES, { log });
  void nodes.run(watching.signal);
  await nodes.ready;
  const waiting = new Set(fleet.machines.map(({ nodeName }) => nodeName));
  let cordonedAt = Number.NaN;
  nodes.onChange((node: Node | undefined) => {
    if (!node?.spec?.unschedulable || !waiting.delete(node.metadata.name)) return;
    if (killLeader && waiting.size === Math.floor(count / 2)) void leader.kill();
    if (waiting.size === 0) cordonedAt = performance.now();
  }, watching.signal);

  const cpuSeconds = () => (killLeader || !leader?.pid ? Number.NaN : cpuMs(leader) / SECOND);
  const before = { cpu: cpuSeconds(), watches: await podWatches(bench) };
  const started = performance.now();
  fleet.interrupt();
  if (bare) await answerWithBareCalls(bench, fleet);

  const unfinished = async () => new Set([...waiting, ...(await fleet.unfinished())]).size;
  // What has not happened by the end of these waits is counted as lost.
  await until(() => waiting.size === 0).catch(() => {});
  // Counting them is heavy on the API server, so it is left to the run whose end is not timed.
  let watches = 0;
  const doneAt = await until(async () => {
    if (killLeader) watches = Math.max(watches, (await podWatches(bench)) - before.watches);
    return (await fleet.queue.size()) === 0 && (await unfinished()) === 0 && performance.now();
  }).catch(() => Number.NaN);
  const result = {
    cordonSeconds: (cordonedAt - started) / SECOND,
    doneSeconds: (doneAt - started) / SECOND,
    cpuSeconds: cpuSeconds() - before.cpu,
    lost: await unfinished(),
    messagesLeft: await fleet.queue.size(),
    watches,
  };
  watching.abort();
  await Promise.all(responders.map((responder) => responder.kill(burst.peer ? "SIGKILL" : "SIGTERM")));
  await bench.aws.call("events", "RemoveTargets", { Rule: name, Ids: ["queue"] });
  return result;
}

// A long grace period spaces out the heartbeats of so many kubelets, which share the benchmark's cores.
const inFreshSandbox = (burst: Omit<Burst, "name">) =>
  withSandbox({ controller: false, agents: false, nodeGraceSeconds: 120 }, (bench) => {
    bench.aws.settings.spotNoticeSeconds = 600;
    return runBurst(bench, { name: "burst", ...burst });
  });

type Result = Awaited<ReturnType<typeof runBurst>>;

const methodFor = (count: number) =>
  `${count} nodes with a pod each; Spot warnings and termination hooks in one instant, through EventBridge and SQS`;

/** Makes figures of `ours`, each beside the same field of `other`. */
const comparing =
  (count: number, ours: Result, otherName: string, other: Result) =>
  (what: string, field: keyof Result): Figure => ({
    name: `Queue, ${count} nodes: ${what}`,
    value: ours[field],
    unit: "s",
    method: methodFor(count),
    beside: { [otherName]: other[field] },
  });

async function besidePeer(peer: string): Promise<Figure[]> {
  const count = PEER_BURST;
  const [ours, theirs] = [await inFreshSandbox({ count }), await inFreshSandbox({ count, peer })];
  const figure = comparing(count, ours, peerName(peer), theirs);
  return [
    figure("all cordoned", "cordonSeconds"),
    figure(DONE, "doneSeconds"),
    figure("CPU time", "cpuSeconds"),
  ];
}

export async function measure({ peerHandler }: Peers): Promise<Figure[]> {
  const calm = await inFreshSandbox({ count: BURST });
  const bare = await inFreshSandbox({ count: BURST, bare: true });
  const killed = await inFreshSandbox({ count: BURST, killLeader: true });
  const figure = comparing(BURST, calm, "the bare API calls", bare);
  const method = methodFor(BURST);
  const killing =
    "As above, with two replicas and default timings; SIGKILL to the leader when half are cordoned";
  return [
    { ...figure("all cordoned", "cordonSeconds"), target: 10 },
    {
      ...figure(DONE, "doneSeconds"),
      target: 2 * bare.doneSeconds,
      method: `${method}; the target is twice the bare calls`,
    },
    { name: "Queue: the controller's CPU time", value: calm.cpuSeconds, unit: "s", method },
    {
      name: "Queue: most watches on pods during the drains",
      value: killed.watches,
      unit: "watches",
      method: killing,
    },
    {
      name: "Queue: interruptions lost with the leader",
      value: killed.lost + killed.messagesLeft,
      unit: "nodes",
      method: `${killing}. Counts a node not cordoned, a pod not evicted, a hook not completed or a message left`,
      target: 0,
    },
    {
      name: "Queue: all cordoned, leader killed",
      value: killed.cordonSeconds,
      unit: "s",
      method: killing,
      beside: { "the leader left alive": calm.cordonSeconds, "the bare API calls": bare.cordonSeconds },
    },
    ...(peerHandler ? await besidePeer(peerHandler) : []),
  ];
}
