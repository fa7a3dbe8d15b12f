import { KubeClient } from "../kube/client.ts";
import type { Connection } from "../kube/connection.ts";
import { EventRecorder } from "../kube/events.ts";
import type { PerCloud } from "../providers/index.ts";
import type { LocalMachine } from "../providers/metadata-source.ts";
import { serveEndpoints } from "../runtime/endpoints.ts";
import type { Log } from "../runtime/log.ts";
import type { Values } from "../runtime/settings.ts";
import { type Clock, SECOND, sleep } from "../runtime/time.ts";
import { clientOptionsOf, prepareTerminator } from "../termination/setup.ts";
import { Agent } from "./agent.ts";
import { detectCloud } from "./detect-cloud.ts";
import { OwnNode } from "./own-node.ts";
import type { agentSettings } from "./settings.ts";

interface MainOptions {
  flags: Values<typeof agentSettings>;
  machines: PerCloud<LocalMachine>;
  connection: Connection;
  log: Log;
  clock: Clock;
  stop: AbortSignal;
}

export async function runAgent({
  flags,
  machines,
  connection,
  log,
  clock,
  stop,
}: MainOptions): Promise<void> {
  // Outlives `stop`, so that work under way can end.
  const work = new AbortController();
  const { signal } = work;

  const kube = new KubeClient(connection, { ...clientOptionsOf(flags), maxSockets: 16 });
  const events = new EventRecorder(kube, "nodetide-agent", log);
  const metrics = flags.enablePrometheusServer ? await import("../termination/metrics.ts") : undefined;
  const registry = metrics && new metrics.Registry();
  const countFailure = registry && metrics.monitorErrorCounter(registry);
  const terminator = (await prepareTerminator(flags, log, registry))({
    owner: "agent",
    kube,
    events,
    clock,
    signal,
  });
  await serveEndpoints(flags, { registry, signal });

  const own = await OwnNode.watch(flags.nodeName, kube, log, signal);
  const cloud = flags.cloud ?? (await detectCloud(own, Object.values(machines), { log, signal: stop }));
  if (!cloud) return;

  const agent = new Agent({
    machine: machines[cloud],
    labelNode: flags.labelNode,
    onFailure(monitor, error, isNew) {
      countFailure?.(monitor);
      if (isNew && own.node) terminator.monitorFailed(own.node, monitor, error);
    },
    own,
    terminator,
    log,
    clock,
    signal,
  });
  await agent.run(stop);
  work.abort();
  await Promise.race([Promise.all([terminator.flush(), events.flush()]), sleep(5 * SECOND)]);
}
