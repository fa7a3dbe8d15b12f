import { collectDefaultMetrics, Gauge, Registry } from "prom-client";
import { ClusterCache } from "../../cluster/cluster-cache.ts";
import { GroupRecords } from "../../cluster/records.ts";
import { type CloudAccess, NotLeaderError } from "../../providers/access.ts";
import { Aws } from "../../providers/aws/client/clients.ts";
import { regionOfQueue } from "../../providers/aws/client/queue.ts";
import { cloudCallMetrics } from "../../providers/cloud-metrics.ts";
import type { ReplicaContext, LeaderContext } from "../../providers/context.ts";
import { drainCaches } from "../../controller/nodes/drain-caches.ts";
import { alone, elected, electedIfAllowed, type Leadership } from "../../controller/leadership.ts";
import { KubeClient } from "../../kube/client.ts";
import { type Connection, connect } from "../../kube/connection.ts";
import { EventRecorder } from "../../kube/events.ts";
import { createLog, type Log, withoutRepeats } from "../../runtime/log.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { whenAborted } from "../../runtime/signals.ts";
import { systemClock as clock, SECOND, sleep } from "../../runtime/time.ts";
import { VERSION } from "../../runtime/version.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { clientOptionsOf, prepareRetirer } from "../drain-setup.ts";
import { endpointSettings, serveEndpoints } from "../endpoints.ts";
import type { Wiring } from "../feature.ts";
import { FEATURES } from "../features.ts";
import { drainSettings } from "../handler-settings.ts";
import { queueSettings } from "../../providers/aws/queue/settings.ts";
import { duration, positive, text, toggle, type Values } from "../../runtime/settings.ts";
import { clusterSettings, logSettings } from "../shared-settings.ts";

const frameSettings = {
  clusterName: text("This cluster's name, which marks the GCP VMs that it owns", "NAME"),
  leaderElect: toggle(
    "Act only while holding a Lease; unset: if Leases are forbidden, act without one but size no group",
    true,
  ),
  leaderElectLeaseName: text("The name of that Lease", "NAME", "nodetide-controller"),
  leaderElectNamespace: text("Its namespace; unset: this pod's own", "NAME"),
  leaderElectLeaseDuration: positive(duration("How long after a leader's death another takes over", "15s")),
  labelNodes: toggle("Label Nodes with their instance id, lifecycle and NodeGroup", true),
  awsRegion: text("The AWS region; unset: the queue's, or as the SDK finds it", "REGION"),
  awsEndpoint: text("Another endpoint for every AWS service", "URL"),
  queueUrl: queueSettings.queueUrl,
  ...drainSettings,
  ...endpointSettings,
  ...clusterSettings,
  ...logSettings,
};

type FrameValues = Values<typeof frameSettings>;

function leadershipOf(
  values: FrameValues,
  given: ReadonlySet<string>,
  connection: Connection,
  log: Log,
): Leadership {
  if (!values.leaderElect || values.dryRun) return alone;
  return (given.has("leaderElect") ? elected : electedIfAllowed)(connection, {
    name: values.leaderElectLeaseName,
    namespace: values.leaderElectNamespace || connection.namespace,
    leaseMs: values.leaderElectLeaseDuration,
    log,
  });
}

function createRegistry(leadership: Leadership): Registry {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const leader: Gauge = new Gauge({
    name: "nodetide_leader",
    help: "1 on the replica that leads",
    registers: [registry],
    collect: () => leader.set(Number(leadership.isLeader)),
  });
  return registry;
}

function createReplica(
  values: FrameValues,
  connection: Connection,
  leadership: Leadership,
  log: Log,
): ReplicaContext {
  const { clusterName, dryRun, labelNodes } = values;
  const signal = shutdownSignal();
  const kube = new KubeClient(connection, clientOptionsOf(values));
  const registry = createRegistry(leadership);
  const guard = (): void => {
    if (!leadership.isLeader) throw new NotLeaderError();
  };
  const access: CloudAccess = { log, clock, dryRun, guard, observe: cloudCallMetrics(registry) };
  const cache = new ClusterCache(kube, log, signal);
  return {
    ...{ clusterName, dryRun, labelNodes, log, clock, signal, kube, registry, access, cache },
    events: new EventRecorder(kube, "nodetide-controller", log),
    records: new GroupRecords(kube, cache.groups),
    aws: new Aws(access, {
      region: values.awsRegion || regionOfQueue(values.queueUrl),
      endpoint: values.awsEndpoint,
    }),
  };
}

async function run(values: FrameValues, _: string[], given: ReadonlySet<string>): Promise<undefined> {
  const plainLog = createLog({ level: values.logLevel, json: values.jsonLogging });
  const log = values.dryRun ? withoutRepeats(plainLog) : plainLog;
  const { kubernetesServiceHost: serviceHost, kubernetesServicePort: servicePort } = values;
  const connection = await connect({ ...values, serviceHost, servicePort });
  const leadership = leadershipOf(values, given, connection, log);
  const replica = createReplica(values, connection, leadership, log);
  const { cache, events, registry, access, signal } = replica;
  const retirerFor = await prepareRetirer(values, log, registry);

  const starts: Parameters<Wiring["lead"]>[0][] = [];
  const lead: Wiring["lead"] = (start) => starts.push(start);
  const wiring: Wiring = { ...replica, lead, drivers: {}, awsSteps: [], machineLookups: {} };
  for (const feature of FEATURES) await feature.setUp(values, wiring, given);

  let ready = false;
  await serveEndpoints(values, { registry, isReady: () => ready, signal });
  log.info({ version: VERSION, dryRun: values.dryRun }, "Starting the controller");
  await Promise.race([cache.ready(), whenAborted(signal)]);
  ready = true;
  if (cache.groups.state === "absent")
    log.info("The NodeGroup CRD is not installed; groups start once it is");

  await leadership.run(signal, async (termSignal) => {
    if (termSignal.aborted) return;
    const guard = (): void => {
      termSignal.throwIfAborted();
      access.guard();
    };
    const kube = new KubeClient(connection, { ...clientOptionsOf(values), guard });
    const own = { kube, signal: termSignal };
    const retirer = retirerFor({
      ...own,
      owner: "controller",
      events,
      clock,
      caches: drainCaches(replica, termSignal),
    });
    const term: LeaderContext = {
      ...replica,
      ...own,
      records: new GroupRecords(kube, cache.groups),
      retirer,
      noLease: leadership.noLease,
    };
    await Promise.all([...starts.map((start) => start(term)), whenAborted(termSignal)]);
    await Promise.race([Promise.all([retirer.flush(), events.flush()]), sleep(3 * SECOND)]);
    kube.close();
  });
}

export const command = defineCommand({
  usage: "controller",
  description: COMMANDS.controller ?? "",
  settings: Object.assign(
    {},
    frameSettings,
    ...FEATURES.map(({ settings }) => settings),
  ) as typeof frameSettings,
  bareVariables: true,
  run,
});
