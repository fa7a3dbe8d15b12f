// Recurring windows of time, as two cron expressions in a time zone.

import { CronExpressionParser } from "cron-parser";
import { messageOf, TerminalError } from "./errors.ts";
import { HOUR, MINUTE, SECOND } from "./time.ts";

export interface Window {
  start: string;
  end: string;
  timeZone: string;
}

export interface WindowState {
  open: boolean;
  /** When it next opens or closes, on the zone's clocks: `2026-03-09 09:00 Europe/Berlin`. */
  changesAt: string;
}

/** No zone sets its clocks back by more. */
const LONGEST_SHIFT_MS = 2 * HOUR;

/**
 * What the zone's clocks show, as if it were UTC, where cron has no missing or repeated hour. While the clocks repeat
 * an hour it stands still, so that no window opens or closes twice.
 */
function wallTime(now: number, timeZone: string): number {
  const format = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  const shownAt = (time: number): number => Date.parse(`${format.format(time).replace(" ", "T")}Z`);
  const wasSetBack = shownAt(now) - shownAt(now - LONGEST_SHIFT_MS) < LONGEST_SHIFT_MS;
  const minutes = Array.from(
    { length: wasSetBack ? LONGEST_SHIFT_MS / MINUTE : 1 },
    (_, back) => now - back * MINUTE,
  );
  return Math.max(...minutes.map(shownAt));
}

function checked<T>(field: string, value: string, fix: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new TerminalError(
      "InvalidWindow",
      `${field} "${value}" cannot be used (${messageOf(cause)}). ${fix}`,
      { cause },
    );
  }
}

function evaluate(window: Window, now: number, field: string): WindowState {
  const { timeZone } = window;
  const wall = checked(`${field}.timeZone`, timeZone, "Use a name such as Europe/Berlin.", () =>
    wallTime(now, timeZone),
  );
  const around = (edge: "start" | "end"): { last: number; next: number } =>
    checked(
      `${field}.${edge}`,
      window[edge],
      'Use five cron fields that name a time that occurs, such as "0 9 * * 1-4".',
      () => {
        // Half a minute on, so that this very minute counts as past.
        const parse = () =>
          CronExpressionParser.parse(window[edge].trim(), { tz: "UTC", currentDate: wall + 30 * SECOND });
        return { last: parse().prev().getTime(), next: parse().next().getTime() };
      },
    );
  const [start, end] = [around("start"), around("end")];
  const open = start.last > end.last;
  const changesAt = new Date((open ? end : start).next).toISOString().slice(0, 16).replace("T", " ");
  return { open, changesAt: `${changesAt} ${timeZone}` };
}

/** Every plan asks, and the answer holds for the rest of the minute. */
let known = { minute: 0, states: new Map<string, WindowState>() };

/** Throws a `TerminalError` that names the part of `field` that is wrong. */
export function windowState(window: Window, now: number, field: string): WindowState {
  const minute = Math.floor(now / MINUTE);
  if (known.minute !== minute) known = { minute, states: new Map() };
  const key = JSON.stringify([window.start, window.end, window.timeZone]);
  const state = known.states.get(key) ?? evaluate(window, now, field);
  known.states.set(key, state);
  return state;
}
