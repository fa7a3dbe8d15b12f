import type { MachineType } from "./catalog.ts";
import { invalid } from "./errors.ts";
import type { Project } from "./project.ts";
import type { Properties, Scheduling } from "./schema.ts";

interface Subject extends Scheduling {
  spot: boolean;
  limited: boolean;
  namesReservation: boolean;
  machineType: string;
  gpus: number;
}

const seconds = (duration?: { seconds: string }): number => Number(duration?.seconds ?? 0);

/** Each is checked after the defaults have been filled in. */
const REFUSALS: [field: keyof Scheduling, applies: (subject: Subject) => unknown, why: string][] = [
  ["preemptible", (s) => s.spot && !s.preemptible, "For SPOT, preemptible cannot be false."],
  [
    "preemptible",
    (s) => s.provisioningModel === "STANDARD" && s.preemptible,
    "For STANDARD, preemptible cannot be true.",
  ],
  [
    "provisioningModel",
    (s) => s.provisioningModel === "FLEX_START" && (!s.limited || s.onHostMaintenance === "MIGRATE"),
    "FLEX_START needs a limit on the run time, and onHostMaintenance=TERMINATE.",
  ],
  [
    "provisioningModel",
    (s) => s.provisioningModel === "RESERVATION_BOUND" && !s.namesReservation,
    "RESERVATION_BOUND needs a specific reservation.",
  ],
  [
    "preemptible",
    (s) => s.preemptible && (s.automaticRestart || s.onHostMaintenance === "MIGRATE"),
    "Scheduling must have preemptible be false when AutomaticRestart is true or OnHostMaintenance is MIGRATE.",
  ],
  [
    "instanceTerminationAction",
    (s) =>
      s.instanceTerminationAction && !s.spot && !s.limited && s.provisioningModel !== "RESERVATION_BOUND",
    "A termination action needs the SPOT provisioning model or a limit on the run time.",
  ],
  [
    "instanceTerminationAction",
    (s) => s.limited && !s.instanceTerminationAction,
    "A limit on the run time needs a termination action.",
  ],
  ["terminationTime", (s) => s.maxRunDuration && s.terminationTime, "It cannot be set with maxRunDuration."],
  [
    "maxRunDuration",
    (s) => s.maxRunDuration && (seconds(s.maxRunDuration) < 30 || seconds(s.maxRunDuration) > 120 * 86_400),
    "It must be between 30 seconds and 120 days.",
  ],
  [
    "preemptionNoticeDuration",
    (s) => s.preemptionNoticeDuration && !(s.spot && [0, 120].includes(seconds(s.preemptionNoticeDuration))),
    "It must be 0 or 120 seconds, on a Spot VM.",
  ],
  [
    "onHostMaintenance",
    (s) => s.machineType.startsWith("e2-") && !s.preemptible && s.onHostMaintenance === "TERMINATE",
    "e2 instances do not support onHostMaintenance=TERMINATE unless they are preemptible.",
  ],
  [
    "onHostMaintenance",
    (s) => s.gpus > 0 && s.onHostMaintenance === "MIGRATE",
    "Instances with guest accelerators do not support live migration.",
  ],
];

export function countGpus(
  { guestAccelerators }: Pick<Properties, "guestAccelerators">,
  type: MachineType,
): number {
  const attached = guestAccelerators?.reduce((sum, { acceleratorCount }) => sum + acceleratorCount, 0);
  return attached || (type.accelerators?.[0]?.guestAcceleratorCount ?? 0);
}

/** The `scheduling` that reads back, or a refusal of the combination. */
export function resolveScheduling(properties: Properties, type: MachineType): Scheduling {
  const asked = properties.scheduling ?? {};
  const spot = asked.provisioningModel === "SPOT";
  const preemptible = asked.preemptible ?? spot;
  const scheduling: Scheduling = {
    preemptible,
    automaticRestart: !preemptible,
    onHostMaintenance: preemptible ? "TERMINATE" : "MIGRATE",
    ...(!preemptible && { provisioningModel: "STANDARD" }),
    ...(spot && { instanceTerminationAction: "STOP" }),
    ...asked,
  };
  const subject: Subject = {
    ...scheduling,
    spot,
    limited: Boolean(asked.maxRunDuration ?? asked.terminationTime),
    namesReservation: properties.reservationAffinity?.consumeReservationType === "SPECIFIC_RESERVATION",
    machineType: type.name,
    gpus: countGpus(properties, type),
  };
  for (const [field, applies, why] of REFUSALS) {
    if (applies(subject)) throw invalid(`resource.scheduling.${field}`, scheduling[field], why);
  }
  return scheduling;
}

export const hasLongNotice = (scheduling: Scheduling): boolean =>
  seconds(scheduling.preemptionNoticeDuration) > 0;

/** The checks that a template passes and an insert may not. */
export function admitScheduling({ settings, now }: Project, scheduling: Scheduling): Scheduling {
  const { preemptionNoticeDuration: notice, ...plain } = scheduling;
  if ((runLimitSeconds(scheduling, now) ?? Infinity) < 30) {
    const why = "It must be at least 30 seconds in the future.";
    throw invalid("resource.scheduling.terminationTime", scheduling.terminationTime, why);
  }
  if (notice && settings.longNotice === "refused") {
    throw invalid("resource.scheduling", notice, "This feature is not available for the project.");
  }
  return settings.longNotice === "ignored" ? plain : scheduling;
}

/** How long a VM that starts now may run, if it has a limit. */
export function runLimitSeconds(
  { maxRunDuration, terminationTime }: Scheduling,
  now: number,
): number | undefined {
  if (terminationTime) return (Date.parse(terminationTime) - now) / 1000;
  return maxRunDuration && seconds(maxRunDuration);
}
