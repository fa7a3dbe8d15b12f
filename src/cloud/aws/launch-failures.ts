import { DescribeScalingActivitiesCommand } from "@aws-sdk/client-auto-scaling";
import type { LaunchFailure } from "../../api/ledger.ts";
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

/** A raise always succeeds; that no machine could start shows only here. `after` is by AWS's clock. */
export async function latestLaunchFailure(
  aws: Aws,
  AutoScalingGroupName: string,
  after: number,
): Promise<(LaunchFailure & { at: number }) | undefined> {
  const command = new DescribeScalingActivitiesCommand({ AutoScalingGroupName, MaxRecords: 100 });
  const { Activities = [] } = await aws.autoScaling.send(command);
  // A failed fill is no failed scale-up, and a member that cannot start is followed by a cold launch.
  const failed = Activities.find(
    ({ StatusCode, Description = "" }) =>
      StatusCode === "Failed" && Description.startsWith("Launching") && !/ warm pool/i.test(Description),
  );
  const at = failed?.StartTime?.getTime() ?? 0;
  return failed && at > after ? { ...classifyLaunchFailure(failed.StatusMessage ?? ""), at } : undefined;
}
