// How fast the controller asks for capacity, and whether it asks for too much.
import { LABELS } from "../src/api/marks.ts";
import { PODS } from "../src/kube/resources.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { SECOND, sleep } from "../src/runtime/time.ts";
import { BIG, groupIn } from "../test/support/groups.ts";
import { eventually, pod, startSandbox } from "../test/support/sandbox.ts";
import { type Figure, median } from "./figure.ts";

const ROUNDS = 11;
const BURST = 1000;
const BURST_MILLICORES = 100;
/** Of an m5.large, as the sandbox's kubelets report it. */
const NODE_MILLICORES = 1930;

type Bench = Awaited<ReturnType<typeof startSandbox>>;

async function podToRequest(bench: Bench): Promise<Figure> {
  const group = groupIn(bench, "latency");
  await group.create({ size: 0, max: ROUNDS }, { autoscaling: { maxSize: ROUNDS } });
  await group.condition("Ready", "True");
  const [ours, bare]: number[][] = [[], []];
  for (let round = 1; round <= ROUNDS; round++) {
    const name = `one-${round}`;
    const requested = new Promise<number>((resolve) => {
      bench.aws.settings.beforeCall = ({ action }) => {
        if (action === "autoscaling:SetDesiredCapacity") resolve(performance.now());
      };
    });
    const started = performance.now();
    await bench.kube.create(PODS, pod(name, { cpu: BIG, nodeSelector: { [LABELS.nodeGroup]: group.name } }));
    const refused = async () =>
      (await bench.kube.get(PODS, { name, namespace: "default" }))?.status?.conditions ?? false;
    await eventually(refused, { intervalMs: 5 });
    bare.push(performance.now() - started);
    ours.push((await requested) - started);
    await group.settled(round);
    await sleep(2 * SECOND);
  }
  return {
    name: "Pod created to capacity requested",
    value: median(ours),
    unit: "ms",
    target: 700,
    baseline: { name: "the scheduler's refusal of the pod", value: median(bare) },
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

export async function measure(): Promise<Figure[]> {
  const bench = await startSandbox({ agents: false, bootSeconds: 2 });
  try {
    return [await podToRequest(bench), await burstSurplus(bench)];
  } finally {
    await bench.close();
  }
}
