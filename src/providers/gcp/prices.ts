import { regionOfZone } from "../../api/gce-marks.ts";
import { TerminalError } from "../../runtime/errors.ts";
import { type Clock, HOUR } from "../../runtime/time.ts";
import type { PriceSource } from "../price-book.ts";
import { type Gpu, machinePrice, type Rates } from "./client/catalog.ts";
import type { Compute } from "./client/compute.ts";
import { hasReason, rethrowTerminal } from "./client/errors.ts";
import { lastSegment, type MachineType } from "./client/resources.ts";
import { ReadCache } from "./vms/read-cache.ts";
import type { GcpGroup } from "./vms/reading.ts";

const FRESH_MS = 12 * HOUR;

export const ENABLE_CATALOG =
  "Run `gcloud services enable cloudbilling.googleapis.com` in the project of nodetide's service account, or give prices with --prices.";

function gpusOf({ template }: GcpGroup, { accelerators = [] }: MachineType): Gpu[] {
  const attached = template.resolved?.properties.guestAccelerators ?? [];
  return attached.length > 0
    ? attached.map((one) => ({ type: lastSegment(one.acceleratorType ?? ""), count: one.acceleratorCount }))
    : accelerators.map((one) => ({ type: one.guestAcceleratorType ?? "", count: one.guestAcceleratorCount }));
}

export function gcpPrices(compute: Compute, clock: Clock): PriceSource<GcpGroup> {
  const catalog = new ReadCache<Rates>(clock);
  const types = new ReadCache<MachineType | undefined>(clock);
  const readRates = (): Promise<Rates> =>
    compute.listRates().catch((cause) => {
      if (!hasReason(cause, "PermissionDenied")) rethrowTerminal(cause);
      throw new TerminalError("PermissionDenied", `${cause.message} ${ENABLE_CATALOG}`, { cause });
    });
  return {
    async instanceTypes({ template }) {
      if (!template.resolved) throw new Error("The group's instance template cannot be read.");
      return (template.resolved.listed ?? [template.resolved]).map(({ machineType }) => machineType.name);
    },
    lifecycle: ({ spec }) => (spec.provisioningModel === "Spot" ? "spot" : "on-demand"),
    async listPrice(cloud, { instanceType, zone, lifecycle }) {
      const { project } = cloud.spec;
      const rates = await catalog.get("rates", FRESH_MS, readRates);
      const type = await types.get(`${project}/${zone}/${instanceType}`, HOUR, () =>
        compute.getMachineType({ project, zone }, instanceType),
      );
      return (
        type && machinePrice(rates, { region: regionOfZone(zone), lifecycle }, type, gpusOf(cloud, type))
      );
    },
    isBilled: ({ state }) => state !== "stopped" && state !== "gone",
  };
}
