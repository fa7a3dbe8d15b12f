import { required } from "../../metadata-http.ts";
import { type Identity, type Machine, malformed } from "../../metadata-source.ts";
import { maintenanceSource } from "./maintenance.ts";
import { GceMetadata } from "./metadata.ts";
import { preemptionSource } from "./preemption.ts";

/** A source that is left out is off. */
export interface GcpMachineOptions {
  host: string;
  preemption?: { noticeMs?: number };
  maintenance?: boolean;
}

const LIFECYCLES = new Map<string | undefined, string>([
  ["TRUE", "spot"],
  ["FALSE", "on-demand"],
]);

async function identify(metadata: GceMetadata): Promise<Identity> {
  const keys = ["id", "name", "scheduling/preemptible", "zone", "machine-type"];
  const [id, name, preemptible, zone, type] = await Promise.all(keys.map((key) => metadata.get(key)));
  const instanceId = required("id", id);
  if (!/^\d+$/.test(instanceId)) throw malformed("id", instanceId);
  const lifecycle = LIFECYCLES.get(preemptible);
  const details = {
    InstanceLifeCycle: lifecycle,
    AvailabilityZone: zone?.split("/").at(-1),
    InstanceType: type?.split("/").at(-1),
  };
  return { cloud: "gcp", id: required("name", name), instanceId, lifecycle, details };
}

export function gcpMachine({ host, preemption, maintenance }: GcpMachineOptions): Machine {
  const metadata = new GceMetadata(host);
  const sources = [
    preemption && preemptionSource(metadata, preemption.noticeMs),
    maintenance && maintenanceSource(metadata),
  ];
  return { identify: () => identify(metadata), sources: sources.flatMap((source) => source || []) };
}
