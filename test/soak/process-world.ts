// What all histories share: one sandbox, two controller replicas, and a view of every call and change.

import { Informer } from "../../src/kube/informer.ts";
import { NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { silentLog as log } from "../../src/runtime/log.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import type { CloudCall } from "../../src/sandbox/machine.ts";
import type { Service } from "../../src/sandbox/service.ts";
import { freeAddress } from "../support/externalgrpc.ts";
import { CONTROLLER, startSandbox, untilPasses, withEnv } from "../support/sandbox.ts";
import { startEventRelay } from "./event-relay.ts";
import { providerAt } from "./provider-client.ts";

export const LEASE_SECONDS = 6;
const SETTLE_SECONDS = 4;
/** Within the settle time, as nodetide assumes. */
export const LAG_SECONDS = 2;

const PACE = {
  NODETIDE_LEADER_ELECT: "true",
  NODETIDE_LEADER_ELECT_LEASE_DURATION: `${LEASE_SECONDS}s`,
  NODETIDE_CLOUD_SETTLE_TIME: `${SETTLE_SECONDS}s`,
  NODETIDE_RESYNC_INTERVAL: "3s",
  NODETIDE_LAUNCH_BACKOFF: "1s",
  SQS_MSG_VISIBILITY_TIMEOUT_SEC: "5",
  // No other cluster reads the queue, so the hook of a machine that never joined is ours to end.
  DELETE_SQS_MSG_IF_NODE_NOT_FOUND: "true",
  NODETIDE_DEFAULT_TAGS: "managed-by=nodetide",
};

/** Also outlasts an API server that is restarting. */
export const patiently = <T>(check: () => T | Promise<T>) =>
  untilPasses(check, { timeoutMs: 3 * MINUTE, intervalMs: 500 });

export type CallListener = (call: CloudCall, moment: "before" | "after") => void | Promise<void>;

export async function startWorld(program?: string) {
  const sandbox = await startSandbox({ agents: false, controller: false, ...(program && { program }) });
  const { kube, signal, aws, gcp } = sandbox;
  aws.settings.spotNoticeSeconds = 12;
  aws.settings.launchRetrySeconds = 1;

  const listeners = new Set<CallListener>();
  const announce = (moment: "before" | "after") => async (call: CloudCall) => {
    if (call.caller === CONTROLLER) for (const listener of [...listeners]) await listener(call, moment);
  };
  for (const { settings } of [aws, gcp]) {
    Object.assign(settings, { beforeCall: announce("before"), afterCall: announce("after") });
  }

  const watched = {
    nodes: new Informer(kube, NODES, { log }),
    pods: new Informer(kube, PODS, { log }),
    groups: new Informer(kube, NODE_GROUPS, { log }),
  };
  for (const informer of Object.values(watched)) void informer.run(signal);
  let replicas: Service[] = [];

  const QUEUE_URL = await startEventRelay(aws, signal);
  const addresses = [await freeAddress(), await freeAddress()];
  const providers = addresses.map(providerAt);
  for (const { close } of providers) signal.addEventListener("abort", close);

  return {
    sandbox,
    ...watched,

    /** The replicas take turns, as behind a Service. */
    provider: (turn: number) => providers[turn % providers.length],

    /** Hears the controller's calls to both clouds, and holds each up until it has answered. */
    onCall(listener: CallListener, until: AbortSignal) {
      listeners.add(listener);
      until.addEventListener("abort", () => listeners.delete(listener));
    },

    /** Their clocks are `skewMs` off the clouds' and the cluster's, and half a second off each other's. */
    async startReplicas(label: string, skewMs: number) {
      await Promise.all(replicas.map((replica) => replica.kill("SIGTERM")));
      const skewed = (ms: number) => ({
        NODE_OPTIONS: `--import ${new URL("skewed-clock.mjs", import.meta.url)}?ms=${ms}`,
      });
      replicas = await Promise.all(
        [0, 500].map((ms, index) =>
          sandbox.startController(
            withEnv({
              ...PACE,
              ...skewed(skewMs + ms),
              QUEUE_URL,
              NODETIDE_EXTERNALGRPC_ADDRESS: addresses[index],
            }),
            `controller-${label}-${index}`,
          ),
        ),
      );
    },

    leader: () =>
      replicas.find((replica) =>
        /Became/.test(
          replica
            .logs()
            .match(/Starting the controller|Became the leader|No longer the leader/g)
            ?.at(-1) ?? "",
        ),
      ),

    /** The controllers' lines that mention any of these words. */
    logsAbout: (words: string[]) =>
      replicas
        .flatMap((replica) => replica.logs().split("\n"))
        .filter(
          (line) => /leader|Starting the controller/.test(line) || words.some((word) => line.includes(word)),
        )
        .sort(),
  };
}

export type World = Awaited<ReturnType<typeof startWorld>>;

export const isWrite = ({ action }: CloudCall) =>
  !/:(Describe|Get|List|ReceiveMessage|ChangeMessageVisibility)|\.(get|list)$/.test(action);
