// The agent as a pod starts it: how fast it acts on a notice, and what it costs while it waits.
import { readdirSync, readFileSync } from "node:fs";
import type { Node, Pod } from "../src/api/objects.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODES, objectPath, PODS } from "../src/kube/resources.ts";
import type { Store } from "../src/kube/store.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController, whenAborted } from "../src/runtime/signals.ts";
import { SECOND, sleep } from "../src/runtime/time.ts";
import { MetadataServer } from "../src/sandbox/gcp/metadata-server.ts";
import { Service } from "../src/sandbox/service.ts";
import { eventually, pod, startSandbox } from "../test/support/sandbox.ts";
import { type Figure, median } from "./figure.ts";

const NOTICES = 11;
const DRAINS = 3;
const FULL_NODE = 110;
const IDLE_SECONDS = 60;

type Bench = Awaited<ReturnType<typeof startSandbox>> & { nodes: Store<Node>; pods: Store<Pod> };

/** Milliseconds from the start of `act` until a watch shows `isDone`. */
async function timeUntil(store: Store<Node> | Store<Pod>, isDone: () => unknown, act: () => unknown) {
  const done = childController(AbortSignal.timeout(60 * SECOND));
  store.onChange(() => isDone() && done.abort(), done.signal);
  const started = performance.now();
  const acted = act();
  await whenAborted(done.signal);
  const ms = performance.now() - started;
  await acted;
  if (!isDone()) throw new Error(`Not done after a minute: ${isDone}`);
  return ms;
}

async function startAgent(bench: Bench, env: Record<string, string>) {
  const agent = await bench.startNodetide(["agent"], { env });
  await eventually(() => agent.logs().includes("Agent started"));
  // A notice comes at any point between two polls.
  await sleep(SECOND + Math.random() * SECOND);
  return agent;
}

const awsEnv = (bench: Bench, { name, id }: { name: string; id: string }) => ({
  NODE_NAME: name,
  INSTANCE_METADATA_URL: bench.aws.metadataOf(id)?.url ?? "",
  ENABLE_REBALANCE_MONITORING: "true",
});

const timeCordon = (bench: Bench, name: string, act: () => unknown) =>
  timeUntil(bench.nodes, () => bench.nodes.get(name)?.spec?.unschedulable, act);

async function timeBareCordon(bench: Bench, name: string) {
  const set = (unschedulable: boolean) => bench.kube.patch(NODES, name, { spec: { unschedulable } });
  const ms = await timeCordon(bench, name, () => set(true));
  await timeUntil(
    bench.nodes,
    () => !bench.nodes.get(name)?.spec?.unschedulable,
    () => set(false),
  );
  return ms;
}

async function noticeToCordon(bench: Bench): Promise<Figure[]> {
  const [bare, spot, preempted]: number[][] = [[], [], []];
  for (const machine of await bench.addGroup("notices", { size: NOTICES, spot: true })) {
    const agent = await startAgent(bench, awsEnv(bench, machine));
    bare.push(await timeBareCordon(bench, machine.name));
    spot.push(await timeCordon(bench, machine.name, () => bench.interrupt(machine.name, "spot")));
    await agent.kill();
  }
  for (let round = 0; round < NOTICES; round++) {
    const name = `vm-${round}`;
    const metadata = await MetadataServer.start({ name });
    await bench.addNode({ cloud: "gcp", nodeName: name, providerId: `gce://sandbox/us-central1-a/${name}` });
    const agent = await startAgent(bench, { NODE_NAME: name, GCE_METADATA_HOST: metadata.host });
    preempted.push(await timeCordon(bench, name, () => metadata.update({ preempted: true })));
    await agent.kill();
    await metadata.close();
  }
  const common = {
    unit: "ms",
    method: `median of ${NOTICES} agents, from the metadata's change to a watch on the Node`,
    baseline: { name: "the bare patch", value: median(bare) },
  };
  return [
    { name: "Spot notice to cordon", value: median(spot), target: 200, ...common },
    { name: "GCE preemption to cordon", value: median(preempted), target: 100, ...common },
  ];
}

async function timeEmptying(bench: Bench, nodeName: string, app: string, act: (pods: Pod[]) => unknown) {
  const options = { nodeName, cpu: "1m", memory: "1Mi", labels: { app } };
  await bench.apply(...Array.from({ length: FULL_NODE }, (_, index) => pod(`${app}-${index}`, options)));
  const pods = await bench.readyPods(app, FULL_NODE);
  await sleep(SECOND);
  return timeUntil(
    bench.pods,
    () => bench.pods.list().length === 0,
    () => act(pods),
  );
}

async function noticeToEmpty(bench: Bench): Promise<Figure[]> {
  const evict = ({ metadata: { name, namespace } }: Pod) =>
    bench.kube.request({
      method: "POST",
      path: objectPath(PODS, { name, namespace }, "eviction"),
      body: { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } },
    });
  const [bare, drained]: number[][] = [[], []];
  for (const machine of await bench.addGroup("full", { size: DRAINS, spot: true })) {
    const { name, id } = machine;
    const agent = await startAgent(bench, awsEnv(bench, machine));
    bare.push(await timeEmptying(bench, name, `bare-${id}`, (pods) => Promise.all(pods.map(evict))));
    drained.push(await timeEmptying(bench, name, id, () => bench.interrupt(name, "spot")));
    await agent.kill();
  }
  const { name } = await bench.addNode();
  const kubectl = await timeEmptying(bench, name, "kubectl", () => bench.kubectl("drain", name, "--force"));
  return [
    {
      name: `Spot notice to an empty node of ${FULL_NODE} pods`,
      value: median(drained),
      unit: "ms",
      method: `median of ${DRAINS} nodes whose pods stop at once; the target is twice the baseline`,
      target: 2 * median(bare),
      baseline: { name: "the bare eviction calls", value: median(bare) },
    },
    { name: "The same node, by kubectl drain", value: kubectl, unit: "ms", method: "one run" },
  ];
}

const privateMiB = ({ pid }: Service) =>
  Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;

const cpuMs = ({ pid }: Service) =>
  readdirSync(`/proc/${pid}/task`)
    .map((task) => Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"), 10) / 1e6)
    .reduce((sum, ms) => sum + ms);

async function idleCost(bench: Bench): Promise<Figure[]> {
  const [machine] = await bench.addGroup("idle");
  const launch = {
    command: process.execPath,
    args: ["-e", "require('https'); setInterval(() => {}, 1000)"],
    env: {},
  };
  const bare = await new Service(bench.workspace, { name: "bare-node", launch: () => launch }).start();
  const agent = await startAgent(bench, awsEnv(bench, machine));
  await sleep(10 * SECOND);
  const requests = () => bench.aws.metadataOf(machine.id)?.requestCount() ?? Number.NaN;
  const before = { agent: cpuMs(agent), bare: cpuMs(bare), requests: requests() };
  const memory: number[] = [];
  while (memory.length < IDLE_SECONDS) memory.push(await sleep(SECOND).then(() => privateMiB(agent)));

  const share = (ms: number) => (100 * ms) / (IDLE_SECONDS * SECOND);
  const method = `over ${IDLE_SECONDS} s, with all four EC2 sources on`;
  const name = "Node.js doing nothing";
  const figures = [
    {
      name: "Idle agent: private memory",
      value: Math.max(...memory),
      unit: "MiB",
      method: `the highest RssAnon ${method}`,
      target: 20,
      baseline: { name, value: privateMiB(bare) },
    },
    {
      name: "Idle agent: CPU",
      value: share(cpuMs(agent) - before.agent),
      unit: "% of a core",
      method,
      target: 2,
      baseline: { name, value: share(cpuMs(bare) - before.bare) },
    },
    {
      name: "Idle agent: metadata requests",
      value: (requests() - before.requests) / IDLE_SECONDS,
      unit: "a second",
      method,
      target: 15,
    },
  ];
  await Promise.all([agent.kill(), bare.kill()]);
  return figures;
}

export async function measure(): Promise<Figure[]> {
  const sandbox = await startSandbox({ controller: false, agents: false });
  try {
    const nodes = new Informer(sandbox.kube, NODES, { log });
    const pods = new Informer(sandbox.kube, PODS, { log });
    for (const informer of [nodes, pods]) void informer.run(sandbox.signal);
    const bench = { ...sandbox, nodes, pods };
    // Memory and CPU time are read from /proc.
    const idle = process.platform === "linux" ? await idleCost(bench) : [];
    return [...(await noticeToCordon(bench)), ...(await noticeToEmpty(bench)), ...idle];
  } finally {
    await sandbox.close();
  }
}
