// The controller and the agent inside this process. To crash is to be abandoned, with every connection cut.

import { pino } from "pino";
import { runAgent } from "../../src/agent/main.ts";
import { command as agentCommand } from "../../src/cli/commands/agent.ts";
import { command as controllerCommand } from "../../src/cli/commands/controller.ts";
import { createLeader, createReplica, runLeader } from "../../src/controller/main.ts";
import { loadClouds } from "../../src/providers/index.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { childController } from "../../src/runtime/signals.ts";
import { type Clock, MINUTE, SECOND } from "../../src/runtime/time.ts";
import type { MachineSpec } from "../../src/sandbox/machine.ts";
import { AGENT, CONTROLLER } from "../support/sandbox.ts";
import { type Stage, stamped } from "./stage.ts";

const controllerClouds = await loadClouds((cloud) => cloud.controller());
const agentClouds = await loadClouds((cloud) => cloud.agent());

const defaultsOf = ({ settings }) =>
  Object.fromEntries(Object.entries(settings).map(([key, one]) => [key, one.default]));

function logTo(lines: string[], who: string, signal: AbortSignal) {
  const write = (line: string) => void (signal.aborted || lines.push(stamped(`${who} ${line.trim()}`)));
  return pino({ base: null, timestamp: false, serializers: { error: messageOf } }, { write });
}

/** `due` names the groups that the next step is to reconcile, beside those in flux. */
export async function startController(
  { sandbox, queueUrl }: Stage,
  { clock, lines, due }: { clock: Clock; lines: string[]; due: Set<string> },
) {
  const life = childController(sandbox.signal);
  const { signal } = life;
  const log = logTo(lines, "controller", signal);
  const flags = {
    ...defaultsOf(controllerCommand),
    clusterName: "sandbox",
    leaderElect: false,
    gcpEndpoint: sandbox.gcp.env.NODETIDE_GCP_ENDPOINT,
    defaultTags: new Map([["managed-by", "nodetide"]]),
    joinTimeout: 4 * MINUTE,
    drainTimeout: 4 * MINUTE,
    // Longer than a tick, so that a stale listing can be too.
    cloudSettleTime: 30 * SECOND,
    deleteBlockedPods: true,
    queueUrl,
    // No other cluster reads the queue, so the hook of a machine that never joined is ours to end.
    deleteSqsMsgIfNodeNotFound: true,
  };
  const connection = sandbox.controlPlane.connection(sandbox.controlPlane.tokens[CONTROLLER]);
  const options = { flags, given: new Set(), clouds: controllerClouds, connection, log, clock, signal };
  const replica = await createReplica(options);
  const { cache } = replica.context;
  await cache.ready();
  await cache.currentWorkloads();
  const leader = createLeader(replica, signal);
  const { context, nodeGroups, autoscaler } = leader;

  // Only a step reconciles. The controller's own queue would take every group at each new Node of any history.
  const reconcile = nodeGroups.reconcile.bind(nodeGroups);
  nodeGroups.reconcile = async () => {};
  autoscaler.start = () => {};
  void runLeader(replica, leader);

  const isInFlux = ({ metadata, status }) =>
    metadata.deletionTimestamp ||
    !status?.conditions ||
    status.machines?.some(({ cloudState }) => cloudState.endsWith(":Wait")) ||
    (status.ledger && (status.ledger.removals.length > 0 || status.ready !== status.ledger.target));

  return {
    cache,
    signal,

    /** Reconciles the groups that are due while it plans, as the two run side by side in the program. */
    async step(everyGroup: boolean) {
      const failed = (what: string) => (error) => log.warn({ error }, `${what} failed`);
      const names = context.records
        .list()
        .filter((group) => due.delete(group.metadata.name) || everyGroup || isInFlux(group))
        .map(({ metadata }) => metadata.name);
      async function reconcileOne(name: string) {
        const result = await reconcile(name).catch(failed(`Reconciling ${name}`));
        // It failed, or met a conflict.
        if (!result || result.requeueAfterMs <= 10) due.add(name);
      }
      async function plan() {
        await autoscaler.plan("up").catch(failed("Planning"));
        await autoscaler.consolidator.reconcile().catch(failed("Consolidating"));
        await autoscaler.plan("down").catch(failed("Planning"));
      }
      await Promise.all([...names.map(reconcileOne), plan()]);
    },

    stop() {
      life.abort();
      for (const one of [replica, leader]) one.context.kube.close();
    },
  };
}

/** Runs until `stop` aborts. */
export async function runAgentOn(
  { sandbox: { controlPlane } }: Stage,
  { cloud, nodeName, metadataUrl }: MachineSpec,
  { clock, lines, stop }: { clock: Clock; lines: string[]; stop: AbortSignal },
) {
  const flags = {
    ...defaultsOf(agentCommand),
    ...{ cloud, nodeName, metadataUrl, gceMetadataHost: new URL(metadataUrl).host },
    enableRebalanceDraining: true,
    deleteBlockedPods: true,
  };
  const log = logTo(lines, `agent on ${nodeName}`, stop);
  const machines = await agentClouds.setUp(flags, { log, clock }, new Set());
  const connection = controlPlane.connection(controlPlane.tokens[AGENT]);
  await runAgent({ flags, machines, connection, log, clock, stop });
}
