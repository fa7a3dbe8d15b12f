import { Compute } from "../client/compute.ts";
import { runClusterApi } from "./run.ts";
import { KubeClient } from "../../../kube/client.ts";
import { connect } from "../../../kube/connection.ts";
import { EventRecorder } from "../../../kube/events.ts";
import { UsageError } from "../../../runtime/errors.ts";
import { defineFeature } from "../../../cli/feature.ts";
import { integer, text, toggle } from "../../../runtime/settings.ts";
import { gcpEndpoint } from "../feature.ts";

export const clusterApi = defineFeature({
  settings: {
    clusterApi: toggle("Have Cluster API replace Spot Machines on GCP that lose their VM or their Node"),
    managementKubeconfig: text(
      "Kubeconfig of the cluster that has the Machines; otherwise this cluster",
      "FILE",
    ),
    clusterApiNamespace: text("Namespace of the Machines; otherwise all", "NAME"),
    clusterApiMaxReplacing: integer("Most Machines that may be on their way out at once", 3, { min: 1 }),
    gcpEndpoint,
  },
  async setUp(values, wiring) {
    const { managementKubeconfig: kubeconfig, clusterApiNamespace, clusterApiMaxReplacing } = values;
    if (!values.clusterApi) {
      if (kubeconfig) throw new UsageError("--management-kubeconfig has no effect alone. Add --cluster-api.");
      return;
    }
    const { access, dryRun } = wiring;
    const compute = new Compute(access, values.gcpEndpoint);
    const guard = (): void => access.guard();
    const elsewhere = kubeconfig
      ? new KubeClient(await connect({ kubeconfig }), { dryRun, guard })
      : undefined;
    wiring.lead(({ kube, cache, events, clusterName, log, clock, signal }) =>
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
      }),
    );
  },
});
