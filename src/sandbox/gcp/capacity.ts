import { type MachineType, REGION, resourceName } from "./catalog.ts";
import { OperationError } from "./errors.ts";
import type { Project, Vm } from "./project.ts";

/** Fails if `vm`, which already counts as in use, takes the region past a quota. */
export function checkQuota({ settings: { quotas }, vms }: Project, vm: Vm): void {
  const metricOf = ({ instance }: Vm): "CPUS" | "PREEMPTIBLE_CPUS" =>
    instance.scheduling.preemptible && quotas.PREEMPTIBLE_CPUS !== undefined ? "PREEMPTIBLE_CPUS" : "CPUS";
  const metric = metricOf(vm);
  const limit = quotas[metric];
  if (limit === undefined) return;
  const used = [...vms.values()]
    .filter((other) => other.instance.status !== "TERMINATED" && metricOf(other) === metric)
    .reduce((sum, { type }) => sum + type.guestCpus, 0);
  if (used <= limit) return;
  const quotaInfo = {
    metricName: `compute.googleapis.com/${metric.toLowerCase()}`,
    limitName: `${metric.replace("_", "-")}-per-project-region`,
    limit,
    dimensions: { region: REGION },
  };
  const message = `Quota '${metric}' exceeded.  Limit: ${limit.toFixed(1)} in region ${REGION}.`;
  throw new OperationError(403, "QUOTA_EXCEEDED", message, [{ quotaInfo }]);
}

/** A stopped VM keeps its address. */
export function checkSubnet({ settings: { subnetAddresses = Infinity }, vms }: Project): void {
  if (vms.size <= subnetAddresses) return;
  const subnet = resourceName(`regions/${REGION}/subnetworks/default`);
  throw new OperationError(400, "IP_SPACE_EXHAUSTED", `IP space of '${subnet}' is exhausted.`);
}

export const isOffered = ({ settings }: Project, { name }: MachineType, zone: string): boolean =>
  !Object.entries(settings.zonesLacking).some(
    ([start, zones]) => name.startsWith(start) && zones.includes(zone),
  );

export function checkStock({ settings }: Project, vm: Vm): void {
  const model = vm.instance.scheduling.preemptible ? "SPOT" : "STANDARD";
  const out = settings.stockOuts.find(
    ({ zone = vm.zone, provisioningModel = model, machineType = vm.type.name }) =>
      zone === vm.zone && provisioningModel === model && machineType === vm.type.name,
  );
  if (!out) return;
  throw new OperationError(
    503,
    out.code ?? "ZONE_RESOURCE_POOL_EXHAUSTED",
    `The zone '${resourceName(`zones/${vm.zone}`)}' does not have enough resources available to fulfill ` +
      "the request.  Try a different zone, or try again later.",
  );
}
