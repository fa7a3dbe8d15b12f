// Starts the programs that nodetide is compared with. Each keeps its default timings, and gets only loopback addresses.
import { basename } from "node:path";
import { resource } from "../src/kube/resources.ts";
import { type Env, isolation, launchInPod } from "../src/sandbox/environment.ts";
import { Service } from "../src/sandbox/service.ts";
import { HANDLER } from "../src/sandbox/termination-handler.ts";
import type { Launch } from "../src/sandbox/workspace.ts";
import { freeAddress } from "../test/support/externalgrpc.ts";
import { waitFor } from "../test/support/sandbox.ts";
import { withServiceAccount } from "./service-account.ts";
import type { Bench } from "./with-sandbox.ts";

const NOWHERE = "http://127.0.0.1:1";
/** Should a peer know of an endpoint that is not set here, Go's HTTP clients take it to a closed port. */
const NO_WAY_OUT = { HTTP_PROXY: NOWHERE, HTTPS_PROXY: NOWHERE, NO_PROXY: "127.0.0.1" };

let serial = 0;

export const peerName = (path: string): string => `the peer (${basename(path)})`;

export async function start(
  bench: Bench,
  name: string,
  launch: Launch,
  isReady: () => unknown,
): Promise<Service> {
  const env = { ...launch.env, ...NO_WAY_OUT, PATH: process.env.PATH, HOME: bench.workspace.folder };
  const peer = await new Service(bench.workspace, { name, launch: () => ({ ...launch, env }) }).start();
  const waited = waitFor(async () => !peer.pid || Boolean(await isReady()));
  const inTime = await waited.catch(() => false);
  if (inTime && peer.pid) return peer;
  const what = inTime ? `ended with ${await peer.exited}` : "did not begin its work";
  throw new Error(`${name} ${what}. Its last output:\n${peer.tail()}`);
}

/** aws-node-termination-handler takes no kubeconfig: it reads its token from a fixed path. */
export function startHandler(bench: Bench, path: string, settings: Env, isReady: () => unknown) {
  const name = `peer-handler-${++serial}`;
  const cloud = bench.cloudEnv(HANDLER);
  const token = bench.controlPlane.tokens.admin;
  const pod = { args: [], token, namespace: "kube-system", env: { ...cloud, ...settings } };
  const { NODETIDE_SERVICE_ACCOUNT_DIR: folder, ...env } = launchInPod(bench, path, name, pod).env;
  // Its SDK is too old to read AWS_ENDPOINT_URL.
  const args = [`--aws-endpoint=${cloud.AWS_ENDPOINT_URL}`];
  return start(bench, name, { ...withServiceAccount(folder, path, args), env }, isReady);
}

/** With the externalgrpc provider, cluster-autoscaler makes no cloud client and looks for no credentials. */
export async function startAutoscaler(bench: Bench, path: string, providerAddress: string) {
  const args = [
    `--kubeconfig=${bench.kubeconfig}`,
    `--address=${await freeAddress()}`,
    "--cloud-provider=externalgrpc",
    `--cloud-config=${bench.workspace.write("peer-autoscaler.yaml", `address: ${providerAddress}\n`)}`,
  ];
  const status = { name: "cluster-autoscaler-status", namespace: "kube-system" };
  const isReady = () => bench.kube.get(resource("v1", "ConfigMap"), status);
  return start(bench, "peer-autoscaler", { command: path, args, env: isolation(bench) }, isReady);
}
