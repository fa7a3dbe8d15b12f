// The five-field recurrence of a scheduled action.

import { HOUR, MINUTE } from "../../../runtime/time.ts";
import { invalid } from "../errors.ts";

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const DAYS = "sun mon tue wed thu fri sat".split(" ");
const FIELDS: [min: number, max: number, names?: string[]][] = [
  [0, 59],
  [0, 23],
  [1, 31],
  [1, 12, MONTHS],
  [0, 7, DAYS],
];
/** Long enough to reach any 29 February. */
const HORIZON_MS = 4 * 366 * 24 * HOUR;

/** Empty if the item is malformed. */
function valuesOf(item: string, [min, max, names = []]: (typeof FIELDS)[number]): number[] {
  const [, from, to, step] = /^(\*|\w+)(?:-(\w+))?(?:\/([1-9]\d*))?$/.exec(item.toLowerCase()) ?? [];
  const read = (word = "?"): number => (names.includes(word) ? names.indexOf(word) + min : Number(word));
  const open = from === "*" || step !== undefined;
  const first = from === "*" ? min : read(from);
  const last = to === undefined && open ? max : read(to ?? from);
  if (!(first >= min && last <= max && first <= last)) return [];
  const every = Number(step ?? 1);
  return Array.from({ length: Math.floor((last - first) / every) + 1 }, (_, index) => first + index * every);
}

function parse(recurrence: string): (local: Date) => { hour: boolean; minute: boolean } {
  const texts = recurrence.trim().split(/\s+/);
  const items = FIELDS.map((field, index) =>
    (texts[index] ?? "").split(",").map((one) => valuesOf(one, field)),
  );
  if (texts.length !== FIELDS.length || items.flat().some((values) => values.length === 0)) {
    throw invalid(`Given recurrence string: ${recurrence} is invalid`);
  }
  const [minutes = [], hours = [], dates = [], months = [], days = []] = items.map((field) => field.flat());
  // As in crontab, a day of the month and a day of the week that are both given are alternatives.
  const either = !texts[2]?.startsWith("*") && !texts[4]?.startsWith("*");
  return (local) => {
    const onDate = dates.includes(local.getUTCDate());
    const onDay = days.some((day) => day % 7 === local.getUTCDay());
    const today = months.includes(local.getUTCMonth() + 1) && (either ? onDate || onDay : onDate && onDay);
    return {
      hour: today && hours.includes(local.getUTCHours()),
      minute: minutes.includes(local.getUTCMinutes()),
    };
  };
}

/** Gives a Date whose UTC fields show the time in the zone. */
function wallClock(timeZone: string): (ms: number) => Date {
  try {
    const format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" });
    return (ms) => new Date(`${format.format(ms).replace(" ", "T")}Z`);
  } catch {
    throw invalid(`The time zone ${timeZone} is not valid.`);
  }
}

/** The first time after `after`, if there is one. */
export function nextOccurrence(recurrence: string, after: number, timeZone = "UTC"): number | undefined {
  const matches = parse(recurrence);
  const localAt = wallClock(timeZone);
  for (let at = after - (after % MINUTE) + MINUTE; at < after + HORIZON_MS; ) {
    const local = localAt(at);
    const { hour, minute } = matches(local);
    if (hour && minute) return at;
    at += (hour ? 1 : 60 - local.getUTCMinutes()) * MINUTE;
  }
  return undefined;
}
