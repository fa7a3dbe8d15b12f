import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { action, int, list, optional, type Params, text } from "../action.ts";
import { arnOf } from "../catalog.ts";
import { AwsError, invalid } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { recordFailure } from "./activities.ts";
import { updateGroup } from "./configuration.ts";
import { nextOccurrence } from "./cron.ts";
import { findGroup, type Group } from "./group.ts";
import type { Review } from "./review.ts";
import { named, paging } from "./schema.ts";

const MAX_SCHEDULES = 125;

const time = z.coerce.date();
const namedSchedule = { ...named, ScheduledActionName: text.min(1).max(255) };
const sizes = optional({ MinSize: int(), MaxSize: int(), DesiredCapacity: int() });
const scheduleSettings = {
  ...namedSchedule,
  ...sizes,
  ...optional({ StartTime: time, EndTime: time, Recurrence: text, TimeZone: text }),
};
type ScheduleSettings = Params<typeof scheduleSettings>;

export interface Schedule {
  settings: ScheduleSettings;
  arn: string;
  caller: string;
  nextAt: number;
}

function recursAt({ Recurrence, TimeZone, EndTime }: ScheduleSettings, after: number): number | undefined {
  const at = Recurrence ? nextOccurrence(Recurrence, after, TimeZone) : undefined;
  return at !== undefined && at <= (EndTime?.getTime() ?? at) ? at : undefined;
}

function firstRunOf(account: Account, settings: ScheduleSettings): number {
  const { MinSize, MaxSize, DesiredCapacity, StartTime } = settings;
  const given = [MinSize, DesiredCapacity, MaxSize].flatMap((size) => size ?? []);
  if (given.length === 0) throw invalid("At least one of MinSize, MaxSize and DesiredCapacity is required.");
  if (given.some((size, index) => size < (given[index - 1] ?? 0))) {
    throw invalid("Desired capacity must be between the min size and the max size.");
  }
  const recurring = recursAt(settings, account.now());
  const at = StartTime?.getTime() ?? recurring;
  if (at === undefined)
    throw invalid("Scheduled start time must be specified for non-recurrent future events");
  if (at <= account.now()) throw invalid("Given start time is in the past");
  return at;
}

function run(account: Account, group: Group, { settings, caller }: Schedule): void {
  try {
    updateGroup({ account, view: account, caller }, group, z.object(sizes).parse(settings));
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    const description = `Executing scheduled action ${settings.ScheduledActionName}`;
    recordFailure(account, group, { description, reason: "a scheduled action was due" }, error.message);
  }
}

/** A run that falls due while the process is suspended is lost. */
export function runSchedules(review: Review): void {
  const { account, group } = review;
  for (const [name, schedule] of group.schedules) {
    if (!review.hasWaited(schedule.nextAt, 0)) continue;
    if (!group.suspended.has("ScheduledActions")) run(account, group, schedule);
    const nextAt = recursAt(schedule.settings, account.now());
    if (nextAt === undefined) group.schedules.delete(name);
    else {
      schedule.nextAt = nextAt;
      review.hasWaited(nextAt, 0);
    }
  }
}

export const scheduleActions = {
  PutScheduledUpdateGroupAction: action(scheduleSettings, (settings, { account, caller }) => {
    const group = findGroup(account, settings.AutoScalingGroupName);
    const name = settings.ScheduledActionName;
    const nextAt = firstRunOf(account, settings);
    const others = [...group.schedules].flatMap(([key, other]) => (key === name ? [] : other));
    if (others.some((other) => other.nextAt === nextAt)) {
      throw new AwsError("AlreadyExists", "Scheduled action with this scheduled start time already exists");
    }
    if (others.length >= MAX_SCHEDULES) {
      throw new AwsError("LimitExceeded", `A group can have at most ${MAX_SCHEDULES} scheduled actions.`);
    }
    const path = `autoScalingGroupName/${group.name}:scheduledActionName/${name}`;
    const arn = arnOf("autoscaling", `scheduledUpdateGroupAction:${randomUUID()}:${path}`);
    group.schedules.set(name, { settings, arn, caller, nextAt });
    account.notify.groupChanged(group);
  }),

  DeleteScheduledAction: action(namedSchedule, (params, { account }) => {
    if (!findGroup(account, params.AutoScalingGroupName).schedules.delete(params.ScheduledActionName)) {
      throw invalid(`Scheduled action name not found - ${params.ScheduledActionName}`);
    }
  }),

  DescribeScheduledActions: action(
    {
      ...optional({ ...named, ScheduledActionNames: list(text, 50), StartTime: time, EndTime: time }),
      ...paging(100),
    },
    (params, { account, view }) => {
      const { AutoScalingGroupName: name, ScheduledActionNames: names = [], StartTime, EndTime } = params;
      const all = (name ? [findGroup(view, name)] : [...view.groups.values()])
        .flatMap(({ schedules }) => [...schedules.values()])
        .filter(({ settings, nextAt }) =>
          names.length > 0
            ? names.includes(settings.ScheduledActionName)
            : nextAt >= (StartTime?.getTime() ?? nextAt) && nextAt <= (EndTime?.getTime() ?? nextAt),
        );
      const { items, NextToken } = pageOf(account, all, {
        token: params.NextToken,
        size: params.MaxRecords ?? 50,
        keyOf: ({ nextAt, arn }) => `${nextAt} ${arn}`,
      });
      const ScheduledUpdateGroupActions = items.map(({ settings, arn, nextAt }) => ({
        ...settings,
        ScheduledActionARN: arn,
        StartTime: new Date(nextAt),
        Time: new Date(nextAt),
      }));
      return { ScheduledUpdateGroupActions, NextToken };
    },
  ),
};
