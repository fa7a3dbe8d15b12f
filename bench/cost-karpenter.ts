// Karpenter's kwok provider, which makes Nodes out of nothing, with the sandbox's kubelets to run them.

import { INSTANCE_TYPE, ZONE } from "../src/api/well-known-labels.ts";
import { NODES, resource } from "../src/kube/resources.ts";
import { amountsOf } from "../src/planner/resources.ts";
import { DAEMON, TYPES, type Variant } from "../src/planner/testing/cost-workload.ts";
import { SECOND } from "../src/runtime/time.ts";
import { isolation } from "../src/sandbox/environment.ts";
import type { Kubelet } from "../src/sandbox/kubelet/kubelet.ts";
import { nodeFor } from "../src/sandbox/kubelet/node-object.ts";
import { handMadeMachine } from "../test/support/cluster.ts";
import { type Autoscaler, BOOT_SECONDS, watch } from "./cost-phases.ts";
import type { Peers } from "./peer-settings.ts";
import { peerName, start } from "./peers.ts";
import type { Bench } from "./with-sandbox.ts";

const NODE_POOLS = resource("karpenter.sh/v1", "NodePool");
const CAPACITY_TYPE = "karpenter.sh/capacity-type";
/** It takes this much off each type. */
const OVERHEAD = { cpu: 100, memory: 10 };
/** It looks every 10 s, and then waits 15 s before it acts. */
const QUIET_MS = 50 * SECOND;

const isIn = (key: string, value: string) => ({ key, operator: "In", values: [value] });

const MANIFESTS = [
  {
    apiVersion: "karpenter.kwok.sh/v1alpha1",
    kind: "KWOKNodeClass",
    metadata: { name: "default" },
    spec: { nodeRegistrationDelay: `${BOOT_SECONDS}s` },
  },
  {
    apiVersion: NODE_POOLS.apiVersion,
    kind: NODE_POOLS.kind,
    metadata: { name: "default" },
    spec: {
      template: {
        spec: {
          nodeClassRef: { group: "karpenter.kwok.sh", kind: "KWOKNodeClass", name: "default" },
          requirements: [isIn(CAPACITY_TYPE, "on-demand")],
        },
      },
      // The default budget of 10% would keep it from replacing more than two nodes together.
      disruption: { consolidateAfter: "0s", budgets: [{ nodes: "100%" }] },
    },
  },
];

/** In millicores and MiB, as the sandbox's kubelet reports it. */
function allocatableOf({ hardware }: (typeof TYPES)[number]): { cpu: number; memory: number } {
  const { status } = nodeFor(handMadeMachine(hardware), { id: "", kubeletVersion: "", gpus: 0, taints: [] });
  const amounts = amountsOf(status.allocatable);
  return { cpu: amounts.get("cpu"), memory: amounts.get("memory") / 2 ** 20 };
}

function catalogOf({ zones }: Variant): object[] {
  return TYPES.map((type) => {
    const { cpu, memory } = allocatableOf(type);
    return {
      name: type.name,
      architecture: "amd64",
      operatingSystems: ["linux"],
      resources: { cpu: `${cpu + OVERHEAD.cpu}m`, memory: `${memory + OVERHEAD.memory}Mi` },
      offerings: zones.map((zone) => ({
        Price: type.price,
        Requirements: [isIn(CAPACITY_TYPE, "on-demand"), isIn(ZONE, `us-east-1${zone}`)],
      })),
    };
  });
}

export async function startKarpenter(bench: Bench, peers: Peers, variant: Variant): Promise<Autoscaler> {
  await bench.kubectl("apply", "--server-side", "-f", peers.peerKarpenterCrds);
  await bench.kubectl("wait", "--for=condition=Established", "crd", "--all");
  await bench.apply(...MANIFESTS);

  const nodes = await watch(bench, NODES);
  const kubelets = new Map<string, Kubelet>();
  nodes.onChange((node, previous) => {
    if (!node) kubelets.get(previous.metadata.name)?.stop();
    if (!node || previous) return;
    const { name, labels } = node.metadata;
    const { hardware } = TYPES.find((type) => type.name === labels[INSTANCE_TYPE]);
    const identity = { nodeName: name, instanceType: labels[INSTANCE_TYPE], zone: labels[ZONE] };
    kubelets.set(name, bench.startKubelet(handMadeMachine({ ...hardware, ...identity })));
  });

  const args = [
    "--disable-leader-election",
    "--metrics-port=0",
    "--health-probe-port=0",
    `--instance-types-file-path=${bench.workspace.write("peer-types.json", JSON.stringify(catalogOf(variant)))}`,
  ];
  const env = { ...isolation(bench), KUBECONFIG: bench.kubeconfig };
  const isReady = async () => {
    const { status } = await bench.kube.get(NODE_POOLS, "default");
    return status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  };
  await start(bench, "peer-karpenter", { command: peers.peerKarpenter, args, env }, isReady);
  return {
    name: peerName(peers.peerKarpenter),
    types: TYPES.map((type) => {
      const { cpu, memory } = allocatableOf(type);
      return { ...type, cpu: cpu - DAEMON.cpu, memory: memory - DAEMON.memory };
    }),
    quietMs: QUIET_MS,
    isBusy: () =>
      nodes.list().some(({ spec }) => spec.taints?.some(({ key }) => key.startsWith("karpenter.sh/"))),
  };
}
