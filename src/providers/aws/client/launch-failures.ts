import { DescribeScalingActivitiesCommand } from "@aws-sdk/client-auto-scaling";
import type { LaunchFailure } from "../../../api/ledger.ts";
import type { Aws } from "./clients.ts";

function classifyLaunchFailure(message: string): LaunchFailure {
  const why = `AWS could not launch a machine: ${message.trim().replace(/\.?$/, ".")}`.slice(0, 600);
  if (
    /do not have sufficient|no Spot capacity|Insufficient\w*Capacity|UnfulfillableCapacity/i.test(message)
  ) {
    return { reason: "StockOut", why, outOfResources: true };
  }
  if (/are already running|LimitExceeded|vCPU limit|MaxSpotInstanceCountExceeded/i.test(message)) {
    return { reason: "QuotaExceeded", why, outOfResources: true };
  }
  return { reason: "LaunchFailed", why, outOfResources: false };
}

export interface FailedLaunches extends LaunchFailure {
  /** When the latest began, by AWS's clock. */
  at: number;
  /** How many zones have failed. */
  zones: number;
}

/** A raise always succeeds; that no machine could start shows only here. `after` is by AWS's clock. */
export async function latestLaunchFailure(
  aws: Aws,
  AutoScalingGroupName: string,
  after: number,
): Promise<FailedLaunches | undefined> {
  const command = new DescribeScalingActivitiesCommand({ AutoScalingGroupName, MaxRecords: 100 });
  const { Activities = [] } = await aws.autoScaling.send(command);
  // A failed fill is no failed scale-up, and a member that cannot start is followed by a cold launch.
  const failed = Activities.filter(
    ({ StatusCode, Description = "", StartTime }) =>
      StatusCode === "Failed" &&
      Description.startsWith("Launching") &&
      !/ warm pool/i.test(Description) &&
      Number(StartTime) > after,
  );
  const zones = new Set(
    failed.flatMap(({ Details = "" }) => /"Availability Zone":\s*"([^"]+)"/.exec(Details)?.[1] ?? []),
  );
  const [latest] = failed;
  return (
    latest && {
      ...classifyLaunchFailure(latest.StatusMessage ?? ""),
      at: Number(latest.StartTime),
      zones: zones.size,
    }
  );
}
