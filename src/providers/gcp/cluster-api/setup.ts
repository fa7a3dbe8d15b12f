import { KubeClient } from "../../../kube/client.ts";
import { connect } from "../../../kube/connection.ts";
import { EventRecorder } from "../../../kube/events.ts";
import { UsageError } from "../../../runtime/errors.ts";
import { integer, text, toggle, type Values } from "../../../runtime/settings.ts";
import type { LeaderContext, ReplicaContext } from "../../context.ts";
import { Compute } from "../client/compute.ts";
import { runClusterApi } from "./run.ts";

export const clusterApiSettings = {
  clusterApi: toggle("Have Cluster API replace Spot Machines on GCP that lose their VM or their Node"),
  managementKubeconfig: text(
    "Kubeconfig of the cluster that has the Machines; otherwise this cluster",
    "FILE",
  ),
  clusterApiNamespace: text("Namespace of the Machines; otherwise all", "NAME"),
  clusterApiMaxReplacing: integer("Most Machines that may be on their way out at once", 3, { min: 1 }),
};

/** Returns the leader's task, or undefined without --cluster-api. */
export async function setUpClusterApi(
  values: Values<typeof clusterApiSettings> & { gcpEndpoint: string },
  { access, dryRun }: ReplicaContext,
): Promise<((context: LeaderContext) => Promise<void>) | undefined> {
  const { managementKubeconfig: kubeconfig, clusterApiNamespace, clusterApiMaxReplacing } = values;
  if (!values.clusterApi) {
    if (kubeconfig) throw new UsageError("--management-kubeconfig has no effect alone. Add --cluster-api.");
    return undefined;
  }
  const compute = new Compute(access, values.gcpEndpoint);
  const guard = (): void => access.guard();
  const elsewhere = kubeconfig ? new KubeClient(await connect({ kubeconfig }), { dryRun, guard }) : undefined;
  return ({ kube, cache, events, clusterName, log, clock, signal }) =>
    runClusterApi({
      managementClient: elsewhere ?? kube,
      events: elsewhere ? new EventRecorder(elsewhere, "nodetide-controller", log) : events,
      namespace: clusterApiNamespace || undefined,
      maxReplacing: clusterApiMaxReplacing,
      nodes: cache.nodes,
      kube,
      compute,
      clusterName,
      log,
      clock,
      signal,
    });
}
