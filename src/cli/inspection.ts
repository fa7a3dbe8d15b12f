// How the commands that people run read the cluster and print what they found.

import { ClusterCache } from "../cluster/cluster-cache.ts";
import { type ClientOptions, KubeClient } from "../kube/client.ts";
import { connect } from "../kube/connection.ts";
import { KubeError } from "../kube/errors.ts";
import { Informer } from "../kube/informer.ts";
import { LEASES } from "../kube/resources.ts";
import { readState, type Sources, watchEvents, watchStates } from "../report/read-state.ts";
import type { ClusterState } from "../report/state.ts";
import { type Line, render } from "../report/terminal/lines.ts";
import { messageOf } from "../runtime/errors.ts";
import { silentLog } from "../runtime/log.ts";
import { text, toggle, type Values } from "../runtime/settings.ts";
import { sleep, systemClock } from "../runtime/time.ts";
import { clusterSettings, outputSetting } from "./shared-settings.ts";

export const inspectionSettings = {
  output: outputSetting,
  ...clusterSettings,
  leaderElectLeaseName: text(
    "The Lease that shows whether the controller runs",
    "NAME",
    "nodetide-controller",
  ),
};

export const allSetting = toggle("Leave out no row of a long list, and no word of a long message");

type InspectionValues = Values<typeof inspectionSettings>;

export interface Inspection {
  kube: KubeClient;
  cache: ClusterCache;
  survey(): ClusterState;
}

/** A watch would retry for ever, so a wrong address or a bad credential is found by one plain call. */
export async function reach(
  values: Values<typeof clusterSettings>,
  options?: ClientOptions,
): Promise<KubeClient> {
  const connection = await connect(values);
  const kube = new KubeClient(connection, options);
  await kube.request({ method: "GET", path: "/api" }).catch((error) => {
    if (error instanceof KubeError && error.status === 403) return;
    const message = `Cannot read the cluster at ${connection.server}: ${messageOf(error)}. Check --kubeconfig and --context.`;
    throw new Error(message, { cause: error });
  });
  return kube;
}

/** Resolves once every watch has had its first answer, good or bad. They run until the process ends. */
export async function inspect(values: InspectionValues): Promise<Inspection> {
  const kube = await reach(values);
  const { signal } = new AbortController();
  const cache = new ClusterCache(kube, silentLog, signal);
  const fieldSelector = `metadata.name=${values.leaderElectLeaseName}`;
  const leases = new Informer(kube, LEASES, { log: silentLog, fieldSelector });
  void leases.run(signal);
  const events = watchEvents(kube, silentLog, signal);
  const sources: Sources = { cache, workloads: cache.workloads, events, leases };
  while (leases.state === "starting" || watchStates(sources).some(([, state]) => state === "starting")) {
    await sleep(10);
  }
  return { kube, cache, survey: () => readState(sources, systemClock.now()) };
}

const hasColour = (): boolean =>
  process.stdout.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== "dumb";

export const asText = (blocks: Line[][]): string => render(blocks, hasColour());

export function print<T>(
  value: T,
  blocksOf: (value: T) => Line[][],
  output: InspectionValues["output"],
): void {
  process.stdout.write(output === "json" ? `${JSON.stringify(value, null, 2)}\n` : asText(blocksOf(value)));
}
