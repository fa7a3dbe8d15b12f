import type { KubeClient } from "../../../kube/client.ts";
import { Informer } from "../../../kube/informer.ts";
import { Outage } from "../../../runtime/log.ts";
import { childController } from "../../../runtime/signals.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import { Management } from "./management.ts";
import { Membership } from "./membership.ts";
import { trimMachine } from "./objects.ts";
import { MachineReconciler, type ReconcilerDeps } from "./reconciler.ts";

export interface ClusterApiOptions extends Omit<ReconcilerDeps, "management" | "machines" | "membership"> {
  managementClient: KubeClient;
  clusterName: string;
  /** Undefined for all namespaces. */
  namespace?: string;
}

const RESYNC_MS = 3 * SECOND;

/** Resolves when this version of the API is no longer served. */
async function watchMachines(
  management: Management,
  membership: Membership,
  options: ClusterApiOptions,
): Promise<void> {
  const { log, namespace } = options;
  const scope = childController(options.signal);
  const { signal } = scope;
  const machines = new Informer(management.client, management.machines, {
    log,
    namespace,
    trim: trimMachine,
  });
  const reconciler = new MachineReconciler({ ...options, management, machines, membership, signal });
  const watching = machines.run(signal);
  await Promise.race([machines.ready, watching]);
  log.info({ apiVersion: management.machines.apiVersion }, "Watching Cluster API's Machines");

  const outage = new Outage(log, "Listing the VMs of Cluster API's Machines");
  while (!signal.aborted && machines.state !== "absent") {
    await reconciler.resync().then(
      () => outage.succeeded(),
      (error) => signal.aborted || outage.failed(error),
    );
    await sleep(RESYNC_MS, signal);
  }
  scope.abort();
}

/** Has Cluster API replace the Spot Machines that lose their VM or their Node, until the signal aborts. */
export async function runClusterApi(options: ClusterApiOptions): Promise<void> {
  const { managementClient, clusterName, log, signal } = options;
  const membership = new Membership(clusterName);
  const outage = new Outage(log, "Finding Cluster API in the management cluster");
  while (!signal.aborted) {
    try {
      const management = await Management.connect(managementClient, signal);
      outage.succeeded();
      await watchMachines(management, membership, options);
    } catch (error) {
      if (!signal.aborted) outage.failed(error);
    }
    await sleep(RESYNC_MS, signal);
  }
}
