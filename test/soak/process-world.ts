// The built program in real time: two controller replicas that hold an election, and agents.

import { MINUTE, SECOND, sleep } from "../../src/runtime/time.ts";
import type { Service } from "../../src/sandbox/service.ts";
import { freeAddress } from "../support/externalgrpc.ts";
import { withEnv } from "../support/sandbox.ts";
import { providerAt } from "./provider-client.ts";
import { runningMs } from "./running-clock.ts";
import { pick } from "./script.ts";
import { type Stage, setStage, type World } from "./stage.ts";

export const LEASE_SECONDS = 6;

const SETTINGS = {
  NODETIDE_LEADER_ELECT: "true",
  NODETIDE_LEADER_ELECT_LEASE_DURATION: `${LEASE_SECONDS}s`,
  NODETIDE_CLOUD_SETTLE_TIME: "4s",
  NODETIDE_RESYNC_INTERVAL: "5s",
  NODETIDE_LAUNCH_BACKOFF: "1s",
  SQS_MSG_VISIBILITY_TIMEOUT_SEC: "5",
  // No other cluster reads the queue, so the hook of a machine that never joined is ours to end.
  DELETE_SQS_MSG_IF_NODE_NOT_FOUND: "true",
  NODETIDE_DEFAULT_TAGS: "managed-by=nodetide",
};

const PACE = {
  tickMs: 1.5 * SECOND,
  quietMs: 10 * SECOND,
  // Longer than the first back-off of a removal.
  patienceMs: 7 * MINUTE,
  unseenMs: 10 * SECOND,
  staleMs: 90 * SECOND,
  listLagSeconds: 2,
  scaleDownAfter: "1s",
  soak: "2s",
  stopSeconds: 1,
};

const SKEWS_MS = [0, 15 * SECOND, -15 * SECOND];

/** Runs an agent whenever this machine runs, until it is terminated. */
async function keepAgent({ sandbox }: Stage, id: string, started: Service[]) {
  let agent: Service | undefined;
  while (!sandbox.signal.aborted && sandbox.host.find(id)) {
    const { state, spec } = sandbox.host.find(id);
    const metadata =
      spec.cloud === "aws"
        ? { INSTANCE_METADATA_URL: spec.metadataUrl }
        : { GCE_METADATA_HOST: new URL(spec.metadataUrl).host };
    const env = {
      ...metadata,
      NODE_NAME: spec.nodeName,
      ENABLE_REBALANCE_DRAINING: "true",
      DELETE_BLOCKED_PODS: "true",
    };
    if (state !== "running") agent = await agent?.kill().then(() => undefined);
    else if (!agent) {
      agent = await sandbox.startNodetide(["agent"], { env });
      started.push(agent);
    }
    await sleep(100);
  }
  await agent?.kill();
}

const isLeading = (replica: Service) =>
  /Became/.test(
    replica
      .logs()
      .match(/Starting the controller|Became the leader|No longer the leader/g)
      ?.at(-1) ?? "",
  );

export async function startProcessWorld(seed: number) {
  const stage = await setStage({ seed });
  const { sandbox } = stage;
  Object.assign(sandbox.aws.settings, { spotNoticeSeconds: 12, launchRetrySeconds: 1 });

  const addresses = [await freeAddress(), await freeAddress()];
  const providers = addresses.map(providerAt);
  // Their clocks are off the clouds' and the cluster's, and half a second off each other's.
  const skewMs = pick(SKEWS_MS, (seed * 0.618) % 1);
  const replicas = await Promise.all(
    addresses.map((address, index) =>
      sandbox.startController(
        withEnv({
          ...SETTINGS,
          NODE_OPTIONS: `--import ${new URL("wall-clock.mjs", import.meta.url)}?skew=${skewMs + 500 * index}`,
          QUEUE_URL: stage.queueUrl,
          NODETIDE_EXTERNALGRPC_ADDRESS: address,
        }),
        `controller-${index}`,
      ),
    ),
  );
  const agents: Service[] = [];
  const leader = () => replicas.find(isLeading);

  const world: World = {
    ...stage,
    pace: PACE,
    now: runningMs,
    tick: () => sleep(PACE.tickMs),
    async crash() {
      const struck = leader();
      struck?.signal("SIGKILL");
      await struck?.exited;
      return struck !== undefined;
    },
    startAgent: (id) => void keepAgent(stage, id, agents),
    logLines: () => [...replicas, ...agents].flatMap((one) => one.logs().split("\n")),
    close() {
      for (const { close } of providers) close();
      return sandbox.close();
    },
  };
  return {
    ...world,
    leader,
    /** The replicas take turns, as behind a Service. */
    provider: (turn: number) => providers[turn % providers.length],
  };
}
