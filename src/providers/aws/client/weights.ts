// How an Auto Scaling group counts its capacity.

import type { AutoScalingGroup, Instance } from "@aws-sdk/client-auto-scaling";
import type { CloudSize } from "../../../inventory/cloud-group.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { type LaunchSettings, overridesOf } from "./launch-settings.ts";

/** No instance type is smaller. */
const SMALLEST = { vcpu: 1, "memory-mib": 512 };

/** Undefined where each machine is one unit. */
export function weightsOf(asg: AutoScalingGroup, launch: LaunchSettings | undefined): CloudSize["weights"] {
  const { DesiredCapacityType: unit = "units", Instances = [] } = asg;
  const present = Instances.map((one) => Number(one.WeightedCapacity) || 1);
  const ranges = (launch?.options ?? overridesOf(asg)).map(({ weight = 1, requirements }) => {
    if (unit !== "vcpu" && unit !== "memory-mib") return [weight, weight] as const;
    const { Min = 0, Max = Number.MAX_SAFE_INTEGER } =
      requirements?.[unit === "vcpu" ? "VCpuCount" : "MemoryMiB"] ?? {};
    return [Math.max(Min, SMALLEST[unit]), Max] as const;
  });
  const all = [...ranges.flat(), ...present];
  if (all.every((weight) => weight === 1)) return undefined;
  // `least` is what one more machine is asked for with, so a type that is no longer listed has no say in it.
  const least = Math.min(...(ranges.length > 0 ? ranges.map(([min]) => min) : present));
  return { least, most: all.every((weight) => weight === least) ? least : Math.max(least + 1, ...all) };
}

export function weightOf(instance: Instance, asg: AutoScalingGroup): number | undefined {
  const listed = overridesOf(asg).find(({ instanceType }) => instanceType === instance.InstanceType);
  return Number(instance.WeightedCapacity) || listed?.weight;
}

/** A size that is worked out from a guess could make AWS remove machines. */
export function requireKnownUnits(asg: AutoScalingGroup): void {
  const { AutoScalingGroupName: name, DesiredCapacityType: unit = "units", Instances = [] } = asg;
  const weighted = unit !== "units" || overridesOf(asg).some(({ weight = 1 }) => weight !== 1);
  const unknown =
    weighted && Instances.find((one) => one.LifecycleState === "InService" && !weightOf(one, asg));
  if (!unknown && /^(units|vcpu|memory-mib)$/.test(unit)) return;
  const cause = unknown
    ? `AWS gives no weight for its ${unknown.InstanceType} ${unknown.InstanceId}. Give that type a WeightedCapacity, or replace the instance`
    : "nodetide does not know that unit. Upgrade it";
  throw new TerminalError(
    "UnknownCapacityUnits",
    `"${name}" counts its capacity in ${unit === "units" ? "weights" : unit}, and is not sized: ${cause}.`,
  );
}
