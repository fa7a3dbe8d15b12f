import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { nodeGroupCrd } from "../api/crd.ts";
import { KubeClient } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { collectionPath, NODE_GROUPS, NODES } from "../kube/resources.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { apply } from "./apply.ts";
import { ControlPlane, type ControlPlaneOptions } from "./control-plane/control-plane.ts";
import { Kubelet, type KubeletContext, type Quirks } from "./kubelet/kubelet.ts";
import { PodRunner } from "./kubelet/pod-runner.ts";
import type { MachineSpec } from "./machine.ts";
import type { Manifest } from "./manifests.ts";
import { type Binaries, findBinaries } from "./tools/binaries.ts";
import { waitFor } from "./wait.ts";
import { Workspace } from "./workspace.ts";

export interface ClusterOptions extends Partial<ControlPlaneOptions> {
  /** Installs the NodeGroup CRD. */
  crd?: boolean;
}

/** A control plane, and the means to join stand-in kubelets to it. */
export interface Cluster {
  workspace: Workspace;
  binaries: Binaries;
  controlPlane: ControlPlane;
  /** An administrator's client and kubeconfig file. */
  kube: KubeClient;
  kubeconfig: string;
  /** The sandbox's own log. */
  log: Log;
  /** Aborts at `close`. */
  signal: AbortSignal;
  startKubelet(machine: MachineSpec, quirks?: Quirks): Kubelet;
  close(): Promise<void>;
}

function fileLog(workspace: Workspace): Log {
  const file = join(workspace.logFolder, "sandbox.log");
  const options = { base: null, timestamp: pino.stdTimeFunctions.isoTime, serializers: { error: messageOf } };
  return pino(options, { write: (line) => workspace.closed || appendFileSync(file, line) });
}

async function installCrd(kube: KubeClient): Promise<void> {
  await apply(kube, [nodeGroupCrd() as Manifest]);
  const served = (path: string): Promise<unknown> => kube.request({ method: "GET", path }).catch(() => false);
  await waitFor("the NodeGroup CRD", () => served(collectionPath(NODE_GROUPS)));
  await waitFor("discovery of the NodeGroup CRD", () => served(`/apis/${NODE_GROUPS.apiVersion}`));
}

async function startIn(workspace: Workspace, binaries: Binaries, options: ClusterOptions): Promise<Cluster> {
  const { nodeGraceSeconds = 20, crd = false } = options;
  const controlPlane = await ControlPlane.start(workspace, binaries, { ...options, nodeGraceSeconds });
  const kube = new KubeClient(controlPlane.connection());
  if (crd) await installCrd(kube);
  const { gitVersion } = await kube.request<{ gitVersion: string }>({ method: "GET", path: "/version" });

  const life = childController();
  const { signal } = life;
  const log = fileLog(workspace);
  // More sockets than the pod runner has workers, so that a heartbeat never queues behind pods.
  const client = new KubeClient(controlPlane.connection(controlPlane.tokens.kubelet), { maxSockets: 48 });
  const nodes = new Informer(client, NODES, { log });
  void nodes.run(signal);
  const context: KubeletContext = {
    client,
    connectAs: (token) => controlPlane.connection(token),
    nodes,
    runner: new PodRunner(client, nodes, log, signal),
    log,
    signal,
    version: gitVersion,
    leaseSeconds: nodeGraceSeconds,
  };
  return {
    workspace,
    binaries,
    controlPlane,
    kube,
    kubeconfig: controlPlane.writeKubeconfig("kubeconfig", controlPlane.tokens.admin),
    log,
    signal,
    startKubelet: (machine, quirks = {}) => new Kubelet(machine, context, quirks),
    async close() {
      life.abort();
      client.close();
      kube.close();
      await workspace.close();
    },
  };
}

export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const binaries = await findBinaries();
  const workspace = new Workspace();
  return startIn(workspace, binaries, options).catch(async (error) => {
    await workspace.close();
    throw error;
  });
}
