import { SECOND, sleep } from "../src/runtime/time.ts";
import type { Env } from "../src/sandbox/environment.ts";
import { MetadataServer } from "../src/sandbox/gcp/metadata-server.ts";
import type { Service } from "../src/sandbox/service.ts";
import { waitFor } from "../test/support/sandbox.ts";
import { startHandler } from "./peers.ts";
import type { Bench } from "./with-sandbox.ts";

/** The handler's; the agent's is shorter. */
const LONGEST_POLL_MS = 2 * SECOND;

export interface Machine {
  name: string;
  id: string;
}

/** A notice comes at any point between two polls. */
const anyMoment = () => sleep(SECOND + Math.random() * LONGEST_POLL_MS);

async function startAgent(bench: Bench, env: Env): Promise<Service> {
  const agent = await bench.startNodetide(["agent"], { env });
  await waitFor(() => agent.logs().includes("Agent started"));
  await anyMoment();
  return agent;
}

/** nodetide's agent with all four EC2 sources on, or the handler at `peer` with the same variables. */
export async function startOnEc2(bench: Bench, { name, id }: Machine, peer?: string): Promise<Service> {
  const metadata = bench.aws.metadataOf(id);
  const env = {
    NODE_NAME: name,
    INSTANCE_METADATA_URL: metadata.url,
    ENABLE_REBALANCE_MONITORING: "true",
    ENABLE_ASG_LIFECYCLE_DRAINING: "true",
  };
  if (!peer) return startAgent(bench, env);
  const handler = await startHandler(bench, peer, env, () => metadata.requestCount("spot/instance-action"));
  await anyMoment();
  return handler;
}

/** The agent on a new Node, with a metadata server that the caller closes. */
export async function startOnGce(bench: Bench, name: string) {
  const metadata = await MetadataServer.start({ name });
  await bench.addNode({ cloud: "gcp", nodeName: name, providerId: `gce://sandbox/us-central1-a/${name}` });
  return { metadata, agent: await startAgent(bench, { NODE_NAME: name, GCE_METADATA_HOST: metadata.host }) };
}
