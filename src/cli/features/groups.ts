import { Histogram } from "prom-client";
import { Autoscaler } from "../../controller/autoscaler/autoscaler.ts";
import { awsProvider } from "../../providers/aws/provider.ts";
import { GroupReconciler } from "../../controller/nodegroup/controller.ts";
import { SECOND } from "../../runtime/time.ts";
import { defineFeature } from "../feature.ts";
import { duration, positive } from "../../runtime/settings.ts";

export const groups = defineFeature({
  settings: {
    joinTimeout: positive(duration("How long a machine may take from launch to a Ready Node", "15m")),
    drainTimeout: positive(
      duration("How long a scale-down's drain may take before it is rolled back", "10m"),
    ),
    launchBackoff: positive(
      duration("The first wait after a failed launch; it doubles up to 30 times that", "1m"),
    ),
    cloudSettleTime: positive(duration("How long a cloud read may lag behind a write", "20s")),
    resyncInterval: positive(duration("How often a group at rest is read from the cloud", "15s")),
  },

  setUp(values, wiring) {
    const timings = {
      joinMs: values.joinTimeout,
      drainMs: values.drainTimeout,
      backoffMs: values.launchBackoff,
      settleMs: values.cloudSettleTime,
      resyncMs: values.resyncInterval,
    };
    const timeToReady = new Histogram({
      name: "nodetide_time_to_ready_seconds",
      help: "From the first sight of a starting machine to its usable Node",
      labelNames: ["group", "start"],
      buckets: [5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600],
      registers: [wiring.registry],
    });
    wiring.drivers.aws = (term) =>
      awsProvider(
        term,
        wiring.awsSteps.map((stepFor) => stepFor(term)),
      );
    wiring.lead((term) => {
      new GroupReconciler(term, {
        drivers: { aws: wiring.drivers.aws?.(term), gcp: wiring.drivers.gcp?.(term) },
        timings,
        onJoin: (group, { ms, warm }) =>
          timeToReady.observe({ group, start: warm ? "warm" : "cold" }, ms / SECOND),
      }).start();
      if (!term.noLease) new Autoscaler(term).start();
    });
  },
});
