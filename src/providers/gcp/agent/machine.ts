import { duration, type Setting, type Values } from "../../../runtime/settings.ts";
import type { Clock } from "../../../runtime/time.ts";
import { required } from "../../metadata-http.ts";
import {
  addressSetting,
  type Identity,
  type LocalMachine,
  malformed,
  noticeSettings,
} from "../../metadata-source.ts";
import { maintenanceSource } from "./maintenance.ts";
import { GceMetadata } from "./metadata.ts";
import { preemptionSource } from "./preemption.ts";

export const settings = {
  preemptionNotice: {
    ...duration(
      "How long a preempted Compute Engine VM has left; unset: as its NodeGroup says, or 30s",
      "30s",
    ),
    default: undefined,
    shownDefault: undefined,
  } as Setting<number | undefined>,
  gceMetadataHost: addressSetting(
    "The Compute Engine metadata server",
    "HOST",
    "GCE_METADATA_HOST",
    "169.254.169.254",
  ),
  ...noticeSettings,
};

const INSTANCE_ID = /^\d+$/;
const LIFECYCLES = new Map<string | undefined, string>([
  ["TRUE", "spot"],
  ["FALSE", "on-demand"],
]);

async function identify(metadata: GceMetadata): Promise<Identity> {
  const keys = ["id", "name", "scheduling/preemptible", "zone", "machine-type"];
  const [id, name, preemptible, zone, type] = await Promise.all(keys.map((key) => metadata.get(key)));
  const instanceId = required("id", id);
  if (!INSTANCE_ID.test(instanceId)) throw malformed("id", instanceId);
  const lifecycle = LIFECYCLES.get(preemptible);
  const details = {
    InstanceLifeCycle: lifecycle,
    AvailabilityZone: zone?.split("/").at(-1),
    InstanceType: type?.split("/").at(-1),
  };
  return {
    cloud: "gcp",
    id: required("name", name),
    instanceId,
    lifecycle,
    isLifecycleApproximate: true,
    details,
  };
}

export function setUp(
  flags: Values<typeof settings>,
  { clock }: { clock: Clock },
  given: ReadonlySet<string>,
): LocalMachine {
  const metadata = new GceMetadata(flags.gceMetadataHost, clock);
  return {
    identify: () => identify(metadata),
    sources: [
      flags.enableSpotInterruptionDraining && preemptionSource(metadata, flags.preemptionNotice),
      flags.enableScheduledEventDraining && maintenanceSource(metadata),
    ].flatMap((source) => source || []),
    instanceIdPattern: INSTANCE_ID,
    isAddressGiven: given.has("gceMetadataHost"),
  };
}
