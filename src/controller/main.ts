// Puts the controller together: first what every replica has, then what only the leader runs.

import { Registry } from "prom-client";
import { ClusterCache } from "../cluster/cluster-cache.ts";
import { GroupRecords } from "../cluster/records.ts";
import { setUpDashboard } from "../dashboard/setup.ts";
import { setUpExternalGrpc } from "../externalgrpc/setup.ts";
import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { EventRecorder } from "../kube/events.ts";
import { NotLeaderError } from "../providers/access.ts";
import type { CloudController, CloudModule } from "../providers/cloud.ts";
import { cloudCallMetrics } from "../providers/cloud-metrics.ts";
import type { LeaderContext, ReplicaContext } from "../providers/context.ts";
import { type PerCloud, perCloud } from "../providers/index.ts";
import { PriceBook } from "../providers/price-book.ts";
import type { Timings } from "../providers/provider.ts";
import { serveEndpoints } from "../runtime/endpoints.ts";
import type { Log } from "../runtime/log.ts";
import { whenAborted } from "../runtime/signals.ts";
import { type Clock, SECOND, sleep } from "../runtime/time.ts";
import { VERSION } from "../runtime/version.ts";
import { clientOptionsOf, prepareTerminator, type TerminatorFactory } from "../termination/setup.ts";
import { Autoscaler } from "./autoscaler/autoscaler.ts";
import { type Leadership, leadershipOf } from "./leadership.ts";
import { registerCollectors, timeToReadyMetric } from "./metrics.ts";
import { NodeGroupController } from "./nodegroup/controller.ts";
import { drainCaches } from "./nodes/drain-caches.ts";
import { Labeller } from "./nodes/labels/labeller.ts";
import type { ControllerFlags } from "./settings.ts";

export interface MainOptions {
  flags: ControllerFlags;
  /** The flags that the user set. */
  given: ReadonlySet<string>;
  clouds: CloudModule<ReplicaContext, PerCloud<CloudController>>;
  connection: Connection;
  log: Log;
  clock: Clock;
  signal: AbortSignal;
}

export interface Replica extends Pick<MainOptions, "flags" | "connection"> {
  context: ReplicaContext;
  leadership: Leadership;
  clouds: PerCloud<CloudController>;
  newTerminator: TerminatorFactory;
  onJoin: ReturnType<typeof timeToReadyMetric>;
}

interface Leader {
  context: LeaderContext;
  nodeGroups: NodeGroupController;
  autoscaler: Autoscaler;
}

export async function runController(options: MainOptions): Promise<void> {
  const { flags, given, log, signal } = options;
  const replica = await createReplica(options);
  const { context, leadership } = replica;
  const { cache, registry } = context;

  let ready = false;
  registerCollectors(context, leadership);
  await setUpExternalGrpc(flags, context);
  await setUpDashboard(flags, context, given);
  await serveEndpoints(flags, { registry, isReady: () => ready, signal });
  log.info({ version: VERSION, dryRun: flags.dryRun }, "Starting the controller");
  await Promise.race([cache.ready(), whenAborted(signal)]);
  ready = true;
  if (cache.groups.state === "absent")
    log.info("The NodeGroup CRD is not installed; groups start once it is");

  await leadership.run(signal, (leaderSignal) => lead(replica, leaderSignal));
}

export async function createReplica(options: MainOptions): Promise<Replica> {
  const { flags, given, connection, log, clock, signal } = options;
  const { clusterName, dryRun, labelNodes } = flags;
  const leadership = leadershipOf(flags, given, connection, log);
  const guard = (): void => {
    if (!leadership.isLeader) throw new NotLeaderError();
  };
  const kube = new KubeClient(connection, clientOptionsOf(flags));
  const cache = new ClusterCache(kube, log, signal);
  const registry = new Registry();
  const context: ReplicaContext = {
    ...{ clusterName, dryRun, labelNodes, log, clock, signal, kube, cache, registry },
    access: { log, clock, dryRun, guard, observe: cloudCallMetrics(registry) },
    events: new EventRecorder(kube, "nodetide-controller", log),
    records: new GroupRecords(kube, cache.groups),
    prices: new PriceBook(flags.prices, { log, clock }),
  };
  const newTerminator = await prepareTerminator(flags, log, registry);
  const clouds = await options.clouds.setUp(flags, context, given);
  return {
    flags,
    connection,
    context,
    leadership,
    clouds,
    newTerminator,
    onJoin: timeToReadyMetric(registry),
  };
}

export const timingsOf = (flags: ControllerFlags): Timings => ({
  joinMs: flags.joinTimeout,
  drainMs: flags.drainTimeout,
  backoffMs: flags.launchBackoff,
  settleMs: flags.cloudSettleTime,
  resyncMs: flags.resyncInterval,
});

/** Starts nothing, so that a test can reconcile by hand. `signal` aborts when this replica stops leading. */
export function createLeader(replica: Replica, signal: AbortSignal): Leader {
  const { flags, connection, leadership, clouds, newTerminator, onJoin } = replica;
  const { access, cache, events, clock } = replica.context;
  const guard = (): void => {
    signal.throwIfAborted();
    access.guard();
  };
  const kube = new KubeClient(connection, { ...clientOptionsOf(flags), guard });
  const caches = drainCaches(replica.context, signal);
  const context: LeaderContext = {
    ...replica.context,
    kube,
    signal,
    records: new GroupRecords(kube, cache.groups),
    terminator: newTerminator({ owner: "controller", kube, events, caches, clock, signal }),
    noLease: leadership.noLease,
  };
  const nodeGroups = new NodeGroupController(context, {
    providers: perCloud((name) => clouds[name].provider(context)),
    timings: timingsOf(flags),
    onJoin,
  });
  return { context, nodeGroups, autoscaler: new Autoscaler(context) };
}

async function lead(replica: Replica, signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await runLeader(replica, createLeader(replica, signal));
}

/** Runs until this replica stops leading. */
export async function runLeader({ flags, clouds }: Replica, leader: Leader): Promise<void> {
  const { context, nodeGroups, autoscaler } = leader;
  const { cache, terminator, events, kube, signal } = context;

  nodeGroups.start();
  if (!context.noLease) autoscaler.start();
  if (flags.labelNodes) new Labeller(context, clouds).start();
  if (flags.finishDrains) {
    cache.nodes.onChange((node) => void (node && terminator.adopt(node)), signal);
    for (const node of cache.nodes.list()) void terminator.adopt(node);
  }
  await Promise.all([...Object.values(clouds).map((cloud) => cloud.run(context)), whenAborted(signal)]);

  await Promise.race([Promise.all([terminator.flush(), events.flush()]), sleep(3 * SECOND)]);
  kube.close();
}
