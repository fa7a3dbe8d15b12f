import { UsageError } from "../runtime/errors.ts";
import { ZONES as AWS_ZONES } from "./aws/catalog.ts";
import { REAL_AWS_DELAYS } from "./aws/settings.ts";
import { ZONES as GCP_ZONES } from "./gcp/catalog.ts";
import { REAL_GCP_DELAYS } from "./gcp/settings.ts";
import { CONTROLLER, type Sandbox } from "./sandbox.ts";

/** How badly both clouds behave, for a rehearsal. */
export interface CloudBehaviour {
  realDelays: boolean;
  staleSeconds: number;
  throttlePercent: number;
  /** Zones that have no machines to give. */
  stockOut: string[];
}

export function checkCloudBehaviour({ stockOut }: CloudBehaviour): void {
  const zones: string[] = [...AWS_ZONES, ...GCP_ZONES];
  const unknown = stockOut.find((zone) => !zones.includes(zone));
  if (unknown) throw new UsageError(`There is no zone "${unknown}". --stock-out takes: ${zones.join(", ")}.`);
}

export function setCloudBehaviour({ aws, gcp }: Sandbox, behaviour: CloudBehaviour): void {
  if (behaviour.realDelays) {
    Object.assign(aws.settings, REAL_AWS_DELAYS);
    Object.assign(gcp.settings, REAL_GCP_DELAYS);
  }
  for (const { settings } of [aws, gcp]) {
    settings.listLagSeconds = behaviour.staleSeconds;
    settings.stockOuts = behaviour.stockOut.map((zone) => ({ zone }));
    settings.faults = [
      { kind: "rateLimit", caller: CONTROLLER, probability: behaviour.throttlePercent / 100 },
    ];
  }
}
