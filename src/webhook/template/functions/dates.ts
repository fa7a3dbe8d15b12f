import { parseDuration, SECOND } from "../../../runtime/time.ts";
import { Duration, Time } from "../time.ts";
import type { Kind, Value } from "../values.ts";
import { toInteger } from "./numbers.ts";
import { type Functions, fixed } from "./signature.ts";

/** Sprig takes a time or Unix seconds, and anything else as now. */
function toTime(value: Value): Time {
  if (value instanceof Time) return value;
  return new Time(typeof value === "bigint" ? Number(value) * SECOND : Date.now());
}

function modify(change: string, time: Time): Time {
  const ms = parseDuration(change.replace(/^[+-]/, "")) ?? 0;
  return time.add(change.startsWith("-") ? -ms : ms);
}

const unix = (time: Time): bigint => BigInt(Math.floor(time.ms / SECOND));
const dateInZone = fixed(["string", "any", "string"], (layout, time, zone) =>
  toTime(time).in(zone).format(layout),
);
const dateModify = fixed(["string", "time"], modify, "time");

export const DATES: Functions = {
  now: fixed([], () => new Time(Date.now()).in("Local"), "time"),
  date: fixed(["string", "any"], (layout, time) => toTime(time).in("Local").format(layout)),
  htmlDate: fixed(["any"], (time) => toTime(time).in("Local").format("2006-01-02")),
  dateInZone,
  date_in_zone: dateInZone,
  dateModify,
  date_modify: dateModify,
  unixEpoch: fixed(["time"], (time) => String(unix(time))),
  ago: fixed(["any"], (time) =>
    String(new Duration(Math.round((Date.now() - toTime(time).ms) / SECOND) * SECOND)),
  ),
  duration: fixed(["any"], (seconds) => String(new Duration(Number(toInteger(seconds)) * SECOND))),
};

const part = (layout: string): Functions[string] =>
  fixed(["time"], (time) => BigInt(time.format(layout)), "int");
const inUnits = (ms: number): Functions[string] => fixed(["duration"], (span) => span.ms / ms, "float64");
const toMs = (span: Value): number => Number(toInteger(span) / 1_000_000n);

/** The receiver is the first argument. */
export const METHODS: Partial<Record<Kind, ReadonlyMap<string, Functions[string]>>> = {
  time: new Map(
    Object.entries({
      Format: fixed(["time", "string"], (time, layout) => time.format(layout), "string"),
      String: fixed(["time"], String, "string"),
      UTC: fixed(["time"], (time) => time.in("UTC"), "time"),
      Local: fixed(["time"], (time) => time.in("Local"), "time"),
      IsZero: fixed(["time"], (time) => time.isZero, "bool"),
      Unix: fixed(["time"], unix, "int"),
      UnixMilli: fixed(["time"], (time) => BigInt(Math.floor(time.ms)), "int"),
      UnixNano: fixed(["time"], (time) => BigInt(Math.floor(time.ms)) * 1_000_000n, "int"),
      Year: part("2006"),
      YearDay: part("002"),
      Day: part("2"),
      Hour: part("15"),
      Minute: part("4"),
      Second: part("5"),
      Month: fixed(["time"], (time) => time.format("January")),
      Weekday: fixed(["time"], (time) => time.format("Monday")),
      Before: fixed(["time", "time"], (a, b) => a.ms < b.ms, "bool"),
      After: fixed(["time", "time"], (a, b) => a.ms > b.ms, "bool"),
      Equal: fixed(["time", "time"], (a, b) => a.ms === b.ms, "bool"),
      Add: fixed(["time", "any"], (time, span) => time.add(toMs(span)), "time"),
      Sub: fixed(["time", "time"], (a, b) => new Duration(a.ms - b.ms), "duration"),
    }),
  ),
  duration: new Map(
    Object.entries({
      String: fixed(["duration"], String, "string"),
      Hours: inUnits(3600 * SECOND),
      Minutes: inUnits(60 * SECOND),
      Seconds: inUnits(SECOND),
    }),
  ),
};
