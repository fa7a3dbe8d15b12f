// The agent as a pod starts it: how fast it acts on a notice.
import type { Node, Pod } from "../src/api/objects.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODES, PODS } from "../src/kube/resources.ts";
import type { Store } from "../src/kube/store.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController, whenAborted } from "../src/runtime/signals.ts";
import { MINUTE, SECOND, sleep } from "../src/runtime/time.ts";
import { pod } from "../test/support/sandbox.ts";
import { idleCost } from "./agent-idle.ts";
import { type Machine, startOnEc2, startOnGce } from "./agents.ts";
import { cordon, evict } from "./bare-calls.ts";
import { type Figure, median } from "./figure.ts";
import type { Peers } from "./peer-settings.ts";
import { peerName } from "./peers.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const NOTICES = 11;
const DRAINS = 3;
const FULL_NODE = 110;

type Watched = Bench & { nodes: Store<Node>; pods: Store<Pod> };

/** Milliseconds from the start of `act` until a watch shows `isDone`. */
async function timeUntil(store: Store<Node> | Store<Pod>, isDone: () => unknown, act: () => unknown) {
  const done = childController();
  const timeout = setTimeout(() => done.abort(), 2 * MINUTE);
  store.onChange(() => isDone() && done.abort(), done.signal);
  const started = performance.now();
  const acted = act();
  await whenAborted(done.signal);
  const ms = performance.now() - started;
  clearTimeout(timeout);
  await acted;
  if (!isDone()) throw new Error(`Not done after two minutes: ${isDone}`);
  return ms;
}

const timeCordon = (bench: Watched, name: string, act: () => unknown) =>
  timeUntil(bench.nodes, () => bench.nodes.get(name)?.spec?.unschedulable, act);

async function timeBareCordon(bench: Watched, name: string) {
  const ms = await timeCordon(bench, name, () => cordon(bench.kube, name));
  const isOpen = () => !bench.nodes.get(name)?.spec?.unschedulable;
  await timeUntil(bench.nodes, isOpen, () => cordon(bench.kube, name, false));
  return ms;
}

/** Medians over Spot machines that each run the agent, or `peer`: first of the bare calls, then of a notice. */
async function onSpotMachines(
  bench: Watched,
  { group, size, peer }: { group: string; size: number; peer?: string },
  timeBare: (machine: Machine) => Promise<number>,
  timeNotice: (machine: Machine, interrupt: () => unknown) => Promise<number>,
) {
  const [bare, noticed]: number[][] = [[], []];
  const options = { size, spot: true, userData: `--max-pods=${FULL_NODE}` };
  for (const machine of await bench.addGroup(peer ? `${group}-peer` : group, options)) {
    const agent = await startOnEc2(bench, machine, peer);
    bare.push(await timeBare(machine));
    noticed.push(await timeNotice(machine, () => bench.interrupt(machine.name, "spot")));
    await agent.kill();
  }
  return { bare: median(bare), noticed: median(noticed) };
}

async function timePreemption(bench: Watched, name: string): Promise<number> {
  const { agent, metadata } = await startOnGce(bench, name);
  const ms = await timeCordon(bench, name, () => metadata.update({ preempted: true }));
  await agent.kill();
  await metadata.close();
  return ms;
}

async function noticeToCordon(bench: Watched, peer: string): Promise<Figure[]> {
  const run = (peer?: string) =>
    onSpotMachines(
      bench,
      { group: "notices", size: NOTICES, peer },
      ({ name }) => timeBareCordon(bench, name),
      ({ name }, interrupt) => timeCordon(bench, name, interrupt),
    );
  const ours = await run();
  const preempted: number[] = [];
  while (preempted.length < NOTICES) preempted.push(await timePreemption(bench, `vm-${preempted.length}`));
  const bare = { "the bare patch": ours.bare };
  const theirs = peer && { [peerName(peer)]: (await run(peer)).noticed };
  const method = `median of ${NOTICES} agents, from the metadata's change to a watch on the Node`;
  const common = { unit: "ms", method };
  return [
    {
      name: "Spot notice to cordon",
      value: ours.noticed,
      target: 200,
      beside: { ...bare, ...theirs },
      ...common,
    },
    { name: "GCE preemption to cordon", value: median(preempted), target: 100, beside: bare, ...common },
  ];
}

async function timeEmptying(bench: Watched, nodeName: string, app: string, act: (pods: Pod[]) => unknown) {
  const options = { nodeName, cpu: "1m", memory: "1Mi", labels: { app } };
  await bench.apply(...Array.from({ length: FULL_NODE }, (_, index) => pod(`${app}-${index}`, options)));
  const pods = await bench.readyPods(app, FULL_NODE);
  await sleep(SECOND);
  const isEmpty = () => bench.pods.list().length === 0;
  return timeUntil(bench.pods, isEmpty, () => act(pods));
}

async function noticeToEmpty(bench: Watched, peer: string): Promise<Figure> {
  const evictAll = (pods: Pod[]) => Promise.all(pods.map((one) => evict(bench.kube, one)));
  const run = (peer?: string) =>
    onSpotMachines(
      bench,
      { group: "full", size: DRAINS, peer },
      ({ name, id }) => timeEmptying(bench, name, `bare-${id}`, evictAll),
      ({ name, id }, interrupt) => timeEmptying(bench, name, id, interrupt),
    );
  const ours = await run();
  const { name } = await bench.addNode();
  const kubectl = await timeEmptying(bench, name, "kubectl", () => bench.kubectl("drain", name, "--force"));
  return {
    name: `Spot notice to an empty node of ${FULL_NODE} pods`,
    value: ours.noticed,
    unit: "ms",
    method: `median of ${DRAINS} nodes whose pods stop at once; the target is twice the bare calls`,
    target: 2 * ours.bare,
    beside: {
      "the bare eviction calls": ours.bare,
      "one run of kubectl drain": kubectl,
      ...(peer && { [peerName(peer)]: (await run(peer)).noticed }),
    },
  };
}

export const measure = ({ peerHandler }: Peers): Promise<Figure[]> =>
  withSandbox({ controller: false, agents: false }, async (sandbox) => {
    const nodes = new Informer(sandbox.kube, NODES, { log });
    const pods = new Informer(sandbox.kube, PODS, { log });
    for (const informer of [nodes, pods]) void informer.run(sandbox.signal);
    const bench = { ...sandbox, nodes, pods };
    // Memory and CPU time are read from /proc.
    const idle = process.platform === "linux" ? await idleCost(bench, peerHandler) : [];
    return [...(await noticeToCordon(bench, peerHandler)), await noticeToEmpty(bench, peerHandler), ...idle];
  });
