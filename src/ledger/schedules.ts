// What a group's schedules ask for at one moment.

import type { NodeGroupSpec } from "../api/node-group-spec.ts";
import { messageOf } from "../runtime/errors.ts";
import { windowState } from "../runtime/windows.ts";

export interface ScheduledValue {
  value: number;
  /** The schedule that raised it: `schedules[0] until 2026-03-09 19:00 Europe/Berlin`. */
  raisedBy?: string;
}

export interface Scheduled {
  minSize: ScheduledValue;
  spareNodes: ScheduledValue;
  /** When each schedule that is not active starts. */
  upcoming: string[];
  /** What is wrong with each schedule that cannot be used. The others still hold. */
  errors: string[];
}

/** The highest active value holds, and none is above `maxSize`. */
export function scheduledAt({ autoscaling }: NodeGroupSpec, now: number): Scheduled {
  const { minSize = 0, spareNodes = 0, maxSize = 0, schedules = [] } = autoscaling ?? {};
  const result: Scheduled = {
    minSize: { value: minSize },
    spareNodes: { value: spareNodes },
    upcoming: [],
    errors: [],
  };
  for (const [index, schedule] of schedules.entries()) {
    const name = `schedules[${index}]`;
    try {
      const { open, changesAt } = windowState(schedule, now, `spec.autoscaling.${name}`);
      if (!open) result.upcoming.push(`${name} starts at ${changesAt}`);
      for (const field of open ? (["minSize", "spareNodes"] as const) : []) {
        const value = Math.min(schedule[field] ?? 0, maxSize);
        if (value > result[field].value) result[field] = { value, raisedBy: `${name} until ${changesAt}` };
      }
    } catch (error) {
      result.errors.push(messageOf(error));
    }
  }
  return result;
}

/** A clause for each value that a schedule has raised. */
export const describeRaised = (scheduled: Scheduled): string[] =>
  (["minSize", "spareNodes"] as const).flatMap((field) => {
    const { value, raisedBy } = scheduled[field];
    return raisedBy ? `${field} ${value} from ${raisedBy}` : [];
  });
