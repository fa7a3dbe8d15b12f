// How fast the controller asks for capacity, and whether it asks for too much.
import { LABELS } from "../src/api/marks.ts";
import { PODS } from "../src/kube/resources.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { SECOND, sleep } from "../src/runtime/time.ts";
import { freeAddress } from "../test/support/externalgrpc.ts";
import { BIG, groupIn } from "../test/support/groups.ts";
import { pod, waitFor, withEnv } from "../test/support/sandbox.ts";
import { type Figure, median } from "./figure.ts";
import type { Peers } from "./peer-settings.ts";
import { peerName, startAutoscaler } from "./peers.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const SANDBOX = { agents: false, bootSeconds: 2 };
const ROUNDS = 11;
const BURST = 1000;
const BURST_MILLICORES = 100;
/** Of an m5.large, as the sandbox's kubelets report it. */
const NODE_MILLICORES = 1930;
/** cluster-autoscaler's default. */
const SCAN_INTERVAL_MS = 10 * SECOND;

/** Medians, from a pod's creation to its refusal and to the request. Each pod comes at any point of `spreadMs`. */
async function timePods(bench: Bench, engine: string, spreadMs = 0) {
  const group = groupIn(bench, "latency");
  await group.create({ size: 0, max: ROUNDS }, { autoscaling: { maxSize: ROUNDS, engine } });
  await group.condition("Ready", "True");
  const [requested, refused]: number[][] = [[], []];
  for (let round = 1; round <= ROUNDS; round++) {
    await sleep(Math.random() * spreadMs);
    const name = `one-${round}`;
    let requestedAt: number | undefined;
    bench.aws.settings.beforeCall = ({ action }) => {
      if (action === "autoscaling:SetDesiredCapacity") requestedAt ??= performance.now();
    };
    const started = performance.now();
    await bench.kube.create(PODS, pod(name, { cpu: BIG, nodeSelector: { [LABELS.nodeGroup]: group.name } }));
    const isRefused = async () =>
      (await bench.kube.get(PODS, { name, namespace: "default" }))?.status?.conditions ?? false;
    await waitFor(isRefused, { intervalMs: 5 });
    refused.push(performance.now() - started);
    requested.push((await waitFor(() => requestedAt)) - started);
    await group.settled(round);
    await sleep(2 * SECOND);
  }
  return { requested: median(requested), refused: median(refused) };
}

/** In a sandbox of its own, where the controller only carries out what the peer decides. */
async function timePeer(path: string): Promise<number> {
  const address = await freeAddress();
  const controller = withEnv({ NODETIDE_EXTERNALGRPC_ADDRESS: address });
  return withSandbox({ ...SANDBOX, controller }, async (bench) => {
    await waitFor(() => bench.controller.logs().includes("Serving cluster-autoscaler"));
    await startAutoscaler(bench, path, address);
    return (await timePods(bench, "ClusterAutoscaler", SCAN_INTERVAL_MS)).requested;
  });
}

async function podToRequest(bench: Bench, peer: Figure["beside"]): Promise<Figure> {
  const { requested, refused } = await timePods(bench, "Builtin");
  return {
    name: "Pod created to capacity requested",
    value: requested,
    unit: "ms",
    target: 700,
    beside: { "the scheduler's refusal of the pod": refused, ...peer },
    method: `median of ${ROUNDS} pods, from the create call to SetDesiredCapacity's arrival`,
  };
}

async function burstSurplus(bench: Bench): Promise<Figure> {
  const group = groupIn(bench, "burst");
  await group.create({ size: 0, max: 200 }, { autoscaling: { maxSize: 200 } });
  await group.condition("Ready", "True");
  const options = {
    cpu: `${BURST_MILLICORES}m`,
    labels: { app: group.name },
    nodeSelector: { [LABELS.nodeGroup]: group.name },
  };
  const names = Array.from({ length: BURST }, (_, index) => `burst-${index}`);
  await eachOf(names, 50, (name) => bench.kube.create(PODS, pod(name, options)));
  await bench.readyPods(group.name, BURST);
  await sleep(5 * SECOND);
  const needed = Math.ceil(BURST / Math.floor(NODE_MILLICORES / BURST_MILLICORES));
  const peak = Math.max(...group.sizeCalls().map((call) => Number(call.split(" ")[1])));
  return {
    name: `Surplus nodes after a burst of ${BURST} pods`,
    value: peak - needed,
    unit: "nodes",
    target: 0,
    method: `from zero: the highest desired capacity (${peak}) less the fewest nodes that hold the pods (${needed})`,
  };
}

export async function measure({ peerAutoscaler: path }: Peers): Promise<Figure[]> {
  const peer = path ? { [`${peerName(path)} through externalgrpc`]: await timePeer(path) } : {};
  return withSandbox(SANDBOX, async (bench) => [await podToRequest(bench, peer), await burstSurplus(bench)]);
}
