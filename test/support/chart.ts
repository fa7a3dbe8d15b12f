// The chart and the published cloud policies, as the rights that nodetide runs with in a sandbox.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { parse, parseAllDocuments } from "yaml";
import { DEPLOYMENTS, PODS, resource, SECRETS } from "../../src/kube/resources.ts";
import type { PolicyDocument } from "../../src/sandbox/aws/iam.ts";
import type { Env, PodProcess } from "../../src/sandbox/environment.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import type { AgentLaunch, ControllerLaunch } from "../../src/sandbox/sandbox.ts";
import type { clusterHarness } from "./cluster.ts";
import { outsideTool } from "./tools.ts";
import { waitFor } from "./wait.ts";

type Harness = ReturnType<typeof clusterHarness>;

const inRepository = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const CHART = inRepository("charts/nodetide");
export const NAMESPACE = "kube-system";
/** The tag that the published IAM policies go by. */
export const CLUSTER_TAG = { "kubernetes.io/cluster/sandbox": "owned" };

export const example = (path: string) => readFileSync(inRepository(`examples/${path}`), "utf8");
export const exampleValues = (name: string) => parse(example(`values/${name}.yaml`));
export const manifestsIn = (text: string) => parseAllDocuments(text).flatMap((each) => each.toJS() ?? []);
export const gcpPermissions = (path: string): string[] => parse(example(path)).includedPermissions;

export function iamPolicy(feature: string, queueArn = "*"): PolicyDocument {
  const variables = { CLUSTER_NAME: "sandbox", QUEUE_ARN: queueArn };
  return JSON.parse(example(`iam/${feature}.json`).replace(/\$\{(\w+)\}/g, (_, name) => variables[name]));
}

/** What `helm template` prints. Rejects with Helm's message. */
export async function templateChart(values: object = {}, ...args: string[]) {
  const helm = await outsideTool("helm");
  const all = ["template", "nodetide", CHART, "--namespace", NAMESPACE, "--values=-", ...args];
  const running = promisify(execFile)(helm, all, { env: { KUBECONFIG: "/dev/null" } });
  running.child.stdin.end(JSON.stringify(values));
  return (await running).stdout;
}

export const renderChart = async (values?: object) => manifestsIn(await templateChart(values));

export async function helm(cluster: Harness, args: string[], input?: string) {
  return cluster.output(await outsideTool("helm"), [...args, "--namespace", NAMESPACE], { input });
}

/** Installs the chart, or changes the release to exactly these values. */
export const installChart = (cluster: Harness, values: object = {}) =>
  helm(
    cluster,
    ["upgrade", "--install", "nodetide", CHART, "--reset-values", "--set=clusterName=sandbox", "--values=-"],
    JSON.stringify(values),
  );

/** The keys and values of a Secret or a ConfigMap. */
async function contentsOf({ kube }: Harness, secret: boolean, name: string): Promise<Record<string, string>> {
  const { data } = await kube.get(secret ? SECRETS : resource("v1", "ConfigMap"), {
    name,
    namespace: NAMESPACE,
  });
  const decode = (value: string) => (secret ? Buffer.from(value, "base64").toString() : value);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, decode(value)]));
}

/** Does a kubelet's part: resolves the container's variables, and puts its volumes where they then point. */
export async function containerOf(cluster: Harness, { metadata, spec }) {
  const [{ args, env: variables, volumeMounts = [] }] = spec.containers;
  const fields = {
    "spec.nodeName": spec.nodeName,
    "metadata.name": metadata.name,
    "metadata.namespace": NAMESPACE,
  };
  const env: Env = {};
  for (const { name, value, valueFrom: { fieldRef, secretKeyRef } = {} } of variables) {
    const secret = secretKeyRef && (await contentsOf(cluster, true, secretKeyRef.name));
    env[name] = value ?? secret?.[secretKeyRef.key] ?? fields[fieldRef.fieldPath] ?? "";
  }
  for (const { name, mountPath } of volumeMounts) {
    const { secret, configMap } = spec.volumes.find((volume) => volume.name === name);
    // The service account's own volume, for which the sandbox has a folder.
    if (!secret && !configMap) continue;
    const data = await contentsOf(cluster, !!secret, secret?.secretName ?? configMap.name);
    const { items = Object.keys(data).map((key) => ({ key, path: key })) } = secret ?? configMap;
    const [file] = items.map(({ key, path }) =>
      cluster.workspace.write(`volumes/${name}/${path}`, data[key]),
    );
    for (const key of Object.keys(env)) env[key] = env[key].replace(mountPath, dirname(file));
  }
  // Here every process shares one network.
  for (const port of ["PROBES_SERVER_PORT", "PROMETHEUS_SERVER_PORT"]) env[port] = String(await freePort());
  return { args, env };
}

/** What the sandbox sets in place of the chart. The rest of its environment leads to the simulated clouds. */
const STAND_INS = [
  "NODE_NAME",
  "NODETIDE_CLUSTER_NAME",
  "NODETIDE_LEADER_ELECT",
  "NODETIDE_DELETE_BLOCKED_PODS",
];

async function processOf(cluster: Harness, sandboxed: PodProcess, pod): Promise<PodProcess> {
  const { args, env } = await containerOf(cluster, pod);
  const clouds = Object.entries(sandboxed.env).filter(([name]) => !STAND_INS.includes(name));
  const boundTo = pod.metadata.name && { kind: "Pod", name: pod.metadata.name };
  const token = await cluster.serviceAccountToken(NAMESPACE, pod.spec.serviceAccountName, boundTo);
  return { args, env: { ...Object.fromEntries(clouds), ...env }, token, namespace: NAMESPACE };
}

/** Runs each agent as the installed DaemonSet's pod on its node, with a token that is bound to that pod. */
export const installedAgent =
  (cluster: Harness): AgentLaunch =>
  async (sandboxed, { nodeName }) => {
    const selection = {
      labelSelector: "app.kubernetes.io/component=agent",
      fieldSelector: `spec.nodeName=${nodeName}`,
    };
    const pod = await waitFor(async () => (await cluster.kube.list(PODS, selection))[0]);
    return processOf(cluster, sandboxed, pod);
  };

/** Runs the controller from the installed Deployment's template. */
export const installedController =
  (cluster: Harness, more: Env = {}): ControllerLaunch =>
  async (sandboxed) => {
    const { spec } = await cluster.kube.get(DEPLOYMENTS, {
      name: "nodetide-controller",
      namespace: NAMESPACE,
    });
    const pod = await processOf(cluster, sandboxed, spec.template);
    return { ...pod, env: { ...pod.env, ...more } };
  };
