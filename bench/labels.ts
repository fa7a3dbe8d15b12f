import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { LABELS } from "../src/api/marks.ts";
import type { KubeClient } from "../src/kube/client.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODE_GROUPS, NODES } from "../src/kube/resources.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { MINUTE, sleep } from "../src/runtime/time.ts";
import { apply } from "../src/sandbox/apply.ts";
import { createAutoScalingGroup } from "../src/sandbox/auto-scaling-groups.ts";
import type { InstanceSummary } from "../src/sandbox/aws/cloud.ts";
import { nodeGroup } from "../src/sandbox/manifests.ts";
import { CONTROLLER, Sandbox } from "../src/sandbox/sandbox.ts";
import { waitFor } from "../test/support/wait.ts";
import { type Figure, secondsFor } from "./figure.ts";
import { withSandbox } from "./with-sandbox.ts";

const COUNT = 5000;
const GROUPS = ["web", "batch", "search", "cache", "build"];
const AT_ONCE = 16;
/** The Nodes have no kubelets, and must stay Ready. */
const NODE_GRACE_SECONDS = 3600;
const PATIENT = { timeoutMs: 15 * MINUTE };
const READY = { conditions: [{ type: "Ready", status: "True" }] };
const AUDIT_WRITES = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  rules: [{ level: "Metadata", users: [CONTROLLER], verbs: ["create", "update", "patch", "delete"] }],
};

const callsSince = ({ aws }: Sandbox, since: number): string[] =>
  aws.calls.flatMap(({ caller, at, action }) => (caller === CONTROLLER && at >= since ? action : []));

async function nodesLabelled({ cluster }: Sandbox, labelSelector: string, count: number): Promise<void> {
  const done = new AbortController();
  const nodes = new Informer(cluster.kube, NODES, { log: cluster.log, labelSelector });
  void nodes.run(done.signal);
  await waitFor(() => nodes.list().length >= count, PATIENT).finally(() => done.abort());
}

const createNode = (kube: KubeClient, { nodeName: name, providerId: providerID }: InstanceSummary) =>
  kube.create(NODES, { metadata: { name }, spec: { providerID }, status: READY });

const register = ({ cluster }: Sandbox, instances: InstanceSummary[]) =>
  eachOf(instances, AT_ONCE, (instance) => createNode(cluster.kube, instance));

/** On an empty cluster, with the patches running alongside the creates, as the controller's do. */
const bareSeconds = (): Promise<number> =>
  withSandbox({ controller: false, agents: false, nodeGraceSeconds: NODE_GRACE_SECONDS }, ({ aws, kube }) => {
    const instances = aws.addBareInstances(COUNT);
    const createAndLabel = async (instance: InstanceSummary) => {
      await createNode(kube, instance);
      await kube.patch(NODES, instance.nodeName, { metadata: { labels: { baseline: "true" } } });
    };
    return secondsFor(() => eachOf(instances, 2 * AT_ONCE, createAndLabel));
  });

async function labelling(sandbox: Sandbox, bare: number): Promise<Figure[]> {
  const instances = GROUPS.flatMap((group) => sandbox.aws.addBareInstances(COUNT / GROUPS.length, { group }));
  // One more, to show that the controller is at work.
  await register(sandbox, sandbox.aws.addBareInstances(1));
  await nodesLabelled(sandbox, LABELS.lifecycle, 1);

  const started = Date.now();
  const seconds = await secondsFor(() =>
    Promise.all([register(sandbox, instances), nodesLabelled(sandbox, LABELS.lifecycle, COUNT + 1)]),
  );
  const calls = callsSince(sandbox, started).length;
  const beside = { "a bare create and a bare label patch for each": bare };
  const method = `Nodes created ${AT_ONCE} at a time on a real API server; simulated EC2`;
  return [
    { name: "5,000 new nodes created and labelled", value: seconds, unit: "s", target: 60, method, beside },
    { name: "EC2 calls to label them", value: calls, unit: "calls", target: 50, method },
  ];
}

async function atRest(sandbox: Sandbox, kubernetesWrites: () => number): Promise<Figure[]> {
  const { kube } = sandbox.cluster;
  const declare = (name: string) =>
    nodeGroup(name, { aws: { autoScalingGroup: name, additionalTags: { team: name } } });
  await apply(kube, GROUPS.map(declare));
  await nodesLabelled(sandbox, LABELS.nodeGroup, COUNT);
  await waitFor(async () => {
    const conditions = (await kube.list(NODE_GROUPS)).flatMap(({ status }) => status?.conditions ?? []);
    return conditions.filter(({ reason }) => reason === "InSync").length === GROUPS.length;
  }, PATIENT);
  // Passes come quickly after a change, and slow to their resting pace within this time.
  await sleep(MINUTE);

  const [started, writesBefore] = [Date.now(), kubernetesWrites()];
  await sleep(MINUTE);
  const calls = callsSince(sandbox, started);
  const reads = calls.filter((action) => action.includes(":Describe")).length;
  const writes = calls.length - reads + kubernetesWrites() - writesBefore;
  const method = `one minute, 5,000 nodes in ${GROUPS.length} tagged groups; simulated AWS`;
  return [
    {
      name: "Writes at rest, to AWS and Kubernetes",
      value: writes,
      unit: "a minute",
      target: 0,
      method: `${method}; the API server's audit log; leader election off`,
    },
    {
      name: "AWS reads at rest",
      value: reads,
      unit: "a minute",
      // Two sweeps of the instances, at 200 to a page, and five readings of each group.
      target: 2 * (COUNT / 200) + 5 * GROUPS.length,
      method,
    },
  ];
}

export async function measure(): Promise<Figure[]> {
  const bare = await bareSeconds();
  const folder = mkdtempSync(join(tmpdir(), "nodetide-audit-"));
  const [policy, auditLog] = [join(folder, "policy.json"), join(folder, "audit.log")];
  writeFileSync(policy, JSON.stringify(AUDIT_WRITES));
  const sandbox = await Sandbox.start({
    program: resolve("dist/nodetide.js"),
    agents: false,
    bootSeconds: 0,
    resumeSeconds: 0,
    nodeGraceSeconds: NODE_GRACE_SECONDS,
    apiServerArgs: [`--audit-policy-file=${policy}`, `--audit-log-path=${auditLog}`],
  });
  const kubernetesWrites = (): number => {
    const count = readFileSync(auditLog, "utf8").split("\n").length - 1;
    if (count < COUNT) throw new Error("The audit log does not show the controller's writes");
    return count;
  };
  try {
    for (const name of GROUPS) await createAutoScalingGroup(sandbox.cloudEnv(), name, { size: 0 });
    await sandbox.startController();
    return [...(await labelling(sandbox, bare)), ...(await atRest(sandbox, kubernetesWrites))];
  } finally {
    await sandbox.close();
    rmSync(folder, { recursive: true });
  }
}
