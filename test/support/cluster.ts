import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { afterAll, beforeEach } from "vitest";
import { type ClientOptions, KubeClient } from "../../src/kube/client.ts";
import { NODES, PODS, resource } from "../../src/kube/resources.ts";
import { apply } from "../../src/sandbox/apply.ts";
import { type Cluster, type ClusterOptions, startCluster } from "../../src/sandbox/cluster.ts";
import { type Env, isolation, launchInPod, shellEnvironment } from "../../src/sandbox/environment.ts";
import type { Quirks } from "../../src/sandbox/kubelet/kubelet.ts";
import { isReady } from "../../src/sandbox/kubelet/pod-state.ts";
import type { MachineSpec } from "../../src/sandbox/machine.ts";
import type { Manifest } from "../../src/sandbox/manifests.ts";
import { Service } from "../../src/sandbox/service.ts";
import { retry, untilPasses, waitFor } from "./wait.ts";

export { budget, daemonSet, deployment, nodeGroup, pod } from "../../src/sandbox/manifests.ts";
export { isReady, retry, untilPasses, waitFor };

export const PROGRAM = fileURLToPath(new URL("../../dist/nodetide.js", import.meta.url));

/** A kind with no controller and no rules, for tests of the client itself. */
export const CONFIG_MAPS = resource("v1", "ConfigMap");

let serial = 0;

/** An m5.large that no cloud knows. */
export function handMadeMachine(overrides: Partial<MachineSpec> = {}): MachineSpec {
  const number = ++serial;
  const { id = `i-${number.toString(16).padStart(17, "0")}`, zone = "us-east-1a" } = overrides;
  return {
    cloud: "aws",
    id,
    nodeName: `node-${number}`,
    providerId: `aws:///${zone}/${id}`,
    region: "us-east-1",
    zone,
    instanceType: "m5.large",
    architecture: "amd64",
    cpus: 2,
    memoryMiB: 8192,
    diskGiB: 20,
    gpus: 0,
    labels: {},
    taints: [],
    metadataUrl: "http://127.0.0.1:1",
    userData: "",
    mayStartKubelet: () => true,
    ...overrides,
  };
}

interface RunOptions {
  env?: Env;
  input?: string | Buffer;
}

interface StartOptions {
  env?: Env;
  /** Names the log file. */
  name?: string;
  /** An administrator's by default. */
  token?: string;
  namespace?: string;
}

/** `cloudEnv` is for the programs that the test runs as a user, and `nodetideEnv` goes over it for nodetide. */
export function clusterHarness(cluster: Cluster, cloudEnv: Env = isolation(cluster), nodetideEnv: Env = {}) {
  const { workspace, controlPlane, kube } = cluster;
  const env = { ...cloudEnv, ...shellEnvironment(cluster, PROGRAM), HOME: workspace.folder };

  /** Runs any program to its end with the sandbox's environment. Never rejects for an exit code. */
  async function run(command: string, args: string[], options: RunOptions = {}) {
    const launch = { command, args, env: { ...env, ...options.env }, cwd: process.cwd() };
    const child = workspace.spawn(launch, "pipe");
    child.stdin.on("error", () => {}).end(options.input);
    const [stdout, stderr, [code]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "exit"),
    ]);
    return { code: code as number | null, stdout, stderr };
  }

  /** Resolves to what it printed, and rejects if it failed. */
  async function output(command: string, args: string[], options?: RunOptions) {
    const { code, stdout, stderr } = await run(command, args, options);
    if (code !== 0) throw new Error(`${command} ${args.join(" ")} ended with ${code}: ${stderr}`);
    return stdout;
  }

  /** Ready, and rid of the taint that keeps pods off a new node. */
  const readyNode = (name: string) =>
    retry(async () => {
      const node = await kube.get(NODES, name);
      const held = node?.spec?.taints?.some(({ key }) =>
        /^node.kubernetes.io\/(not-ready|unreachable)$/.test(key),
      );
      if (!node || !isReady(node) || held)
        throw new Error(`Node ${name} is ${node ? "not Ready" : "absent"}`);
      return node;
    });

  return {
    ...cluster,
    env,
    run,
    output,
    readyNode,
    apply: (...manifests: Manifest[]) => apply(kube, manifests),
    kubectl: (...args: string[]) => output(cluster.binaries.kubectl, args),
    clientFor: (token: string, options?: ClientOptions) =>
      new KubeClient(controlPlane.connection(token), options),
    podsOn: (node: string) => kube.list(PODS, { fieldSelector: `spec.nodeName=${node}` }),

    /** Runs nodetide to its end, with a kubeconfig. */
    nodetide: (args: string[], options: RunOptions = {}) =>
      run(process.execPath, [PROGRAM, ...args], { ...options, env: { ...nodetideEnv, ...options.env } }),

    /** Starts nodetide as in a pod. It runs until it ends or is killed, at the latest with the cluster. */
    startNodetide(args: string[], options: StartOptions = {}) {
      const {
        name = `${args[0]}-${++serial}`,
        token = controlPlane.tokens.admin,
        namespace = "kube-system",
      } = options;
      const pod = { args, token, namespace, env: { ...cloudEnv, ...nodetideEnv, ...options.env } };
      return new Service(workspace, { name, launch: () => launchInPod(cluster, PROGRAM, name, pod) }).start();
    },

    /** Joins a hand-made machine, and waits until pods can be scheduled on it. */
    async addNode(overrides: Partial<MachineSpec> = {}, quirks?: Quirks) {
      const machine = handMadeMachine(overrides);
      const kubelet = cluster.startKubelet(machine, quirks);
      await kubelet.joined;
      return { name: machine.nodeName, machine, kubelet, node: await readyNode(machine.nodeName) };
    },

    /** Waits until exactly `count` pods labelled `app: APP` are Ready and staying. */
    readyPods: (app: string, count: number) =>
      retry(async () => {
        const pods = await kube.list(PODS, { labelSelector: `app=${app}` });
        const ready = pods.filter((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
        if (ready.length !== count) throw new Error(`${ready.length} pods of ${app} are Ready, not ${count}`);
        return ready;
      }),

    /** A service account's token. One bound to a pod also names that pod's node. */
    async serviceAccountToken(
      namespace: string,
      name: string,
      boundTo?: { kind: "Pod" | "Node"; name: string },
    ) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
      const body = { spec: { boundObjectRef: boundTo && { apiVersion: "v1", ...boundTo } } };
      return (await kube.request<{ status: { token: string } }>({ method: "POST", path, body })).status.token;
    },
  };
}

/** The end of each log that was written to since `since`, the control plane's aside. */
function logTails(folder: string, since: number) {
  return readdirSync(folder)
    .filter((name) => !/^(etcd|kube-)/.test(name) && statSync(join(folder, name)).mtimeMs >= since)
    .map((name) =>
      [`--- ${name}`, ...readFileSync(join(folder, name), "utf8").split("\n").slice(-26)].join("\n"),
    )
    .join("\n");
}

/** Shows the logs when a test fails, and closes the cluster after the file's last test. */
export function tieToTests({ workspace, close }: Pick<Cluster, "workspace" | "close">) {
  beforeEach(({ onTestFailed }) => {
    const since = Date.now();
    onTestFailed(() => console.error(logTails(workspace.logFolder, since)));
  });
  afterAll(close);
}

/** One control plane for a file: `const cluster = await useCluster()` at its top. */
export async function useCluster(options?: ClusterOptions) {
  const harness = clusterHarness(await startCluster(options));
  tieToTests(harness);
  return harness;
}
