import { randomUUID } from "node:crypto";
import type { Account } from "../account.ts";
import { wholeSeconds } from "../metadata/values.ts";
import type { Group } from "./group.ts";

export interface Activity {
  serial: number;
  ActivityId: string;
  AutoScalingGroupName: string;
  Description: string;
  Cause: string;
  StartTime: Date;
  EndTime?: Date;
  StatusCode: string;
  StatusMessage?: string;
  Progress: number;
  Details: string;
}

const KEPT_ACTIVITIES = 1000;

export function startActivity(
  account: Account,
  group: Group,
  { description, reason, zone }: { description: string; reason: string; zone?: string },
): Activity {
  const now = account.date();
  const activity = {
    serial: (group.activities.at(-1)?.serial ?? 0) + 1,
    ActivityId: randomUUID(),
    AutoScalingGroupName: group.name,
    Description: description,
    Cause: `At ${wholeSeconds(now)} ${reason}.`,
    StartTime: now,
    StatusCode: "InProgress",
    Progress: 0,
    Details: JSON.stringify({ "Availability Zone": zone }),
  };
  if (group.activities.push(activity) > KEPT_ACTIVITIES) group.activities.shift();
  return activity;
}

export function endActivity(
  account: Account,
  activity: Activity | undefined,
  code: "Successful" | "Failed" | "Cancelled",
  message?: string,
): void {
  if (!activity || activity.EndTime) return;
  Object.assign(activity, {
    StatusCode: code,
    StatusMessage: message,
    EndTime: account.date(),
    Progress: 100,
  });
}

export function recordFailure(
  account: Account,
  group: Group,
  what: Parameters<typeof startActivity>[2],
  message: string,
): void {
  endActivity(account, startActivity(account, group, what), "Failed", message);
}

export function describeActivity({ serial: _, ...activity }: Activity): object {
  return activity;
}
