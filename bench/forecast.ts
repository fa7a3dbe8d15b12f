// How close `nodetide plan`, on a cluster with nothing of ours installed, comes to what the controller then does.
import { stringify } from "yaml";
import { NODE_GROUPS, NODES, PODS } from "../src/kube/resources.ts";
import { workloadsOf } from "../src/planner/testing/cost-workload.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { MINUTE, SECOND } from "../src/runtime/time.ts";
import type { Manifest } from "../src/sandbox/manifests.ts";
import { gcpGroup } from "../test/support/gcp-groups.ts";
import { BRISK } from "../test/support/groups.ts";
import {
  budget,
  daemonSet,
  deployment,
  nodeGroup,
  retry,
  waitFor,
  withEnv,
} from "../test/support/sandbox.ts";
import type { Figure } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const QUIET_MS = 20 * SECOND;
const DISCOVERY = "asg:tag=k8s.io/cluster-autoscaler/enabled";
const TAGS = {
  "k8s.io/cluster-autoscaler/enabled": "true",
  "k8s.io/cluster-autoscaler/node-template/autoscaling-options/scaledownunneededtime": "3s",
};
const REPLACE = { maxSize: 20, scaleDownAfter: "3s", consolidation: "Replace" };
const CHOICE = { "c5.large": 0, "c5.2xlarge": 0, "m5.large": 0, "m5.xlarge": 0, "r5.large": 0 };

interface Scenario {
  name: string;
  /** The size of each Auto Scaling group, by its type. */
  sizes: Record<string, number>;
  minimums?: Record<string, number>;
  /** The groups are then given with `-f`, and otherwise discovered. */
  replace?: boolean;
  /** They have been launched by an earlier controller. */
  vms?: { now: Manifest; planned: Manifest };
  objects: Manifest[];
}

const apps = (seed: number, count: number, phase: number): Manifest[] =>
  workloadsOf(seed)
    .slice(0, count)
    .map(({ name, cpu, memory, replicas }) =>
      deployment(name, { cpu: `${cpu}m`, memory: `${memory}Mi`, replicas: replicas[phase] }),
    );

const SCENARIOS: Scenario[] = [
  { name: "Remove, discovered", sizes: { "m5.xlarge": 9, "m5.2xlarge": 3 }, objects: apps(1, 12, 1) },
  {
    name: "Replace",
    sizes: { ...CHOICE, "m5.2xlarge": 4, "r5.xlarge": 4 },
    replace: true,
    objects: apps(2, 10, 1),
  },
  { name: "pending pods", sizes: { ...CHOICE, "m5.xlarge": 2 }, replace: true, objects: apps(3, 6, 0) },
  {
    name: "minimums",
    sizes: { ...CHOICE, "m5.large": 1, "m5.2xlarge": 4, "r5.xlarge": 3 },
    minimums: { "m5.large": 1, "r5.xlarge": 2 },
    replace: true,
    objects: apps(4, 10, 1),
  },
  {
    name: "budgets and annotations",
    sizes: { ...CHOICE, "m5.2xlarge": 5, "r5.xlarge": 3 },
    replace: true,
    objects: [
      ...apps(5, 8, 1),
      deployment("db", { cpu: "1", memory: "4Gi" }),
      budget("db", { minAvailable: 1 }),
      deployment("web", { cpu: "500m", replicas: 6 }),
      budget("web", { maxUnavailable: 1 }),
      deployment("batch", { annotations: { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" } }),
    ],
  },
  {
    name: "GCP machine types",
    sizes: {},
    vms: {
      now: gcpGroup(
        "vms",
        { replicas: 3 },
        { provisioningModel: "Standard", machineTypes: ["e2-highmem-8"] },
      ),
      planned: gcpGroup(
        "vms",
        { autoscaling: REPLACE },
        { provisioningModel: "Standard", machineTypes: ["e2-standard-2", "e2-standard-4", "e2-highmem-8"] },
      ),
    },
    objects: apps(6, 6, 1),
  },
];

const nameOf = (type: string): string => type.replace(".", "-");

/** Waits until no node or pod has changed for a while, and gives the hourly cost. */
async function settle({ kube }: Bench, quietMs: number): Promise<number> {
  let [state, since] = ["", 0];
  const look = async () => {
    const [nodes, pods] = await Promise.all([kube.list(NODES), kube.list(PODS)]);
    const groups = await kube.list(NODE_GROUPS).catch(() => []);
    const isBusy = groups.some(
      ({ status }) => status?.ledger?.removals.length !== 0 || status.ledger.target !== status.ready,
    );
    const now = String([
      ...nodes.map(({ metadata }) => metadata.name),
      ...pods.map(({ status }) => status?.phase),
    ]);
    if (isBusy || now !== state) [state, since] = [now, performance.now()];
    const cost = groups.reduce((sum, { status }) => sum + Number(status?.hourlyCost), 0);
    return performance.now() - since > quietMs && { cost };
  };
  return (await waitFor(look, { intervalMs: SECOND, timeoutMs: 8 * MINUTE })).cost;
}

async function run(bench: Bench, { sizes, minimums = {}, replace, vms, objects }: Scenario) {
  const install = async () => {
    await bench.kubectl("apply", "-f", "charts/nodetide/crds");
    await retry(() => bench.kubectl("get", "nodegroups"));
  };
  await eachOf(Object.entries(sizes), 4, ([instanceType, size]) =>
    bench.addGroup(nameOf(instanceType), {
      instanceType,
      size,
      min: minimums[instanceType],
      max: 20,
      tags: TAGS,
    }),
  );
  if (vms) {
    await install();
    await bench.apply(vms.now);
    const earlier = await bench.startController(withEnv(BRISK), "earlier");
    await settle(bench, SECOND);
    await earlier.kill("SIGTERM");
  }
  await bench.apply(daemonSet("agent", { cpu: "150m", memory: "256Mi" }), ...objects);
  await settle(bench, 4 * SECOND);

  const declared = Object.keys(replace ? sizes : {}).map((type) =>
    nodeGroup(nameOf(type), { aws: { autoScalingGroup: nameOf(type) }, autoscaling: REPLACE }),
  );
  if (vms) declared.push(vms.planned);
  const source = declared.length > 0 ? ["-f", "-"] : ["--node-group-auto-discovery", DISCOVERY];
  const input = declared.map((one) => stringify(one)).join("---\n");
  const { stdout, stderr, code } = await bench.nodetide(
    ["plan", "--cluster-name=sandbox", "--output=json", ...source],
    { input },
  );
  if (code !== 0) throw new Error(stderr);
  const plan = JSON.parse(stdout);

  await install();
  await bench.apply(...declared);
  const discovery = declared.length > 0 ? {} : { NODETIDE_NODE_GROUP_AUTO_DISCOVERY: DISCOVERY };
  await bench.startController(withEnv({ ...BRISK, ...discovery }));
  const reached = await settle(bench, QUIET_MS);
  return { ...plan.hourlyCost, reached };
}

export async function measure({ seed }: { seed?: number }): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const scenario of seed === undefined ? SCENARIOS : SCENARIOS.slice(seed - 1, seed)) {
    const options = { crd: false, controller: false, agents: false, bootSeconds: 1 };
    const { now, planned, reached } = await withSandbox(options, (bench) => run(bench, scenario));
    figures.push({
      name: `Error of the forecast: ${scenario.name}`,
      value: (100 * Math.abs(planned - reached)) / reached,
      unit: "%",
      target: 5,
      method: `from $${now.toFixed(3)} an hour, plan said $${planned.toFixed(3)}, and the controller reached $${reached.toFixed(3)}`,
    });
  }
  return figures;
}
