import { dashboardSettings } from "../dashboard/setup.ts";
import { externalGrpcSettings } from "../externalgrpc/setup.ts";
import { pricesSetting } from "../providers/price-overrides.ts";
import { endpointSettings } from "../runtime/endpoints.ts";
import { duration, positive, text, toggle, type Values } from "../runtime/settings.ts";
import { drainSettings } from "../termination/settings.ts";

/** Each cloud adds its own. */
export const controllerSettings = {
  clusterName: text("This cluster's name, which marks the GCP VMs that it owns", "NAME"),
  leaderElect: toggle(
    "Act only while holding a Lease; unset: if Leases are forbidden, act without one but size no group",
    true,
  ),
  leaderElectLeaseName: text("The name of that Lease", "NAME", "nodetide-controller"),
  leaderElectNamespace: text("Its namespace; unset: this pod's own", "NAME"),
  leaderElectLeaseDuration: positive(duration("How long after a leader's death another takes over", "15s")),
  labelNodes: toggle("Label Nodes with their instance id, lifecycle and NodeGroup", true),
  joinTimeout: positive(duration("How long a machine may take from launch to a Ready Node", "15m")),
  drainTimeout: positive(
    duration("How long a voluntary drain may make no progress before it is rolled back", "10m"),
  ),
  launchBackoff: positive(
    duration("The first wait after a failed launch; it doubles up to 30 times that", "1m"),
  ),
  cloudSettleTime: positive(duration("How long a cloud read may lag behind a write", "20s")),
  resyncInterval: positive(duration("How often a group at rest is read from the cloud", "15s")),
  finishDrains: toggle("Drain a node whose agent only marks it, or has died in the middle of a drain", true),
  prices: pricesSetting,
  ...drainSettings,
  ...endpointSettings,
  ...externalGrpcSettings,
  ...dashboardSettings,
};

export type ControllerFlags = Values<typeof controllerSettings>;
