const MONTHS = "January February March April May June July August September October November December".split(
  " ",
);
const DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const ZERO_MS = -62_135_596_800_000;
const LAYOUT =
  /January|Jan(?![a-z])|Monday|Mon(?![a-z])|MST|2006|002|_2(?!006)|0[1-6]|15|[1-5]|PM|pm|[-Z]07(?::00:00|0000|:00|00)?|[.,](?:0+|9+)(?!\d)/g;

const pad = (value: number, width = 2): string => String(value).padStart(width, "0");

/** Go's time.Time, to the millisecond. */
export class Time {
  readonly ms: number;
  readonly #zone: { name: string; offsetMinutes: number };

  /** With no arguments, Go's zero time. */
  constructor(ms = ZERO_MS, zone = { name: "UTC", offsetMinutes: 0 }) {
    if (!(Math.abs(ms) < 8e15)) throw new Error("the time is out of range");
    this.ms = ms;
    this.#zone = zone;
  }

  get isZero(): boolean {
    return this.ms === ZERO_MS;
  }

  /** A Date whose UTC fields read as this zone's clock does. */
  get clock(): Date {
    return new Date(this.ms + this.#zone.offsetMinutes * 60_000);
  }

  add(ms: number): Time {
    return new Time(this.ms + ms, this.#zone);
  }

  /** `name` is "Local" or an IANA name. As in sprig, an unknown zone is UTC. */
  in(name: string): Time {
    // Intl costs megabytes of memory, which a container on UTC need not pay.
    if (name === "UTC" || (name === "Local" && new Date(this.ms).getTimezoneOffset() === 0))
      return new Time(this.ms);
    const zoneName = (timeZoneName: "short" | "longOffset"): string =>
      new Intl.DateTimeFormat("en-US", { timeZone: name === "Local" ? undefined : name, timeZoneName })
        .formatToParts(this.ms)
        .find(({ type }) => type === "timeZoneName")?.value ?? "";
    try {
      const [, sign = "+", hours = 0, minutes = 0] = /([+-])(\d+):(\d+)/.exec(zoneName("longOffset")) ?? [];
      const offsetMinutes = (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
      return new Time(this.ms, { name: zoneName("short"), offsetMinutes });
    } catch {
      return new Time(this.ms);
    }
  }

  /** `layout` shows how Go's reference time, Mon Jan 2 15:04:05 MST 2006, would be written. */
  format(layout: string): string {
    const parts = this.#parts();
    return layout.replace(LAYOUT, (code) => {
      if (code.includes("07")) return this.#offset(code);
      return /^[.,]/.test(code) ? this.#fraction(code) : String(parts[code]);
    });
  }

  toString(): string {
    return this.format("2006-01-02 15:04:05.999999999 -0700 MST");
  }

  #parts(): Record<string, string | number | undefined> {
    const { clock } = this;
    const [year, month, day] = [clock.getUTCFullYear(), clock.getUTCMonth(), clock.getUTCDate()];
    const [hour, minute, second] = [clock.getUTCHours(), clock.getUTCMinutes(), clock.getUTCSeconds()];
    const numbers = [month + 1, day, hour % 12 || 12, minute, second];
    return {
      ...Object.fromEntries(numbers.map((value, i) => [`${i + 1}`, value])),
      ...Object.fromEntries(numbers.map((value, i) => [`0${i + 1}`, pad(value)])),
      January: MONTHS[month],
      Jan: MONTHS[month]?.slice(0, 3),
      Monday: DAYS[clock.getUTCDay()],
      Mon: DAYS[clock.getUTCDay()]?.slice(0, 3),
      MST: this.#zone.name,
      2006: pad(year, 4),
      "06": pad(year % 100),
      "002": pad((clock.getTime() - new Date(clock).setUTCMonth(0, 1)) / 86_400_000 + 1, 3),
      _2: String(day).padStart(2),
      15: pad(hour),
      PM: hour < 12 ? "AM" : "PM",
      pm: hour < 12 ? "am" : "pm",
    };
  }

  #offset(code: string): string {
    const { offsetMinutes } = this.#zone;
    if (code.startsWith("Z") && offsetMinutes === 0) return "Z";
    const size = Math.abs(offsetMinutes);
    return (
      (offsetMinutes < 0 ? "-" : "+") +
      pad(Math.floor(size / 60)) +
      code.slice(3).replace("00", pad(size % 60))
    );
  }

  #fraction(code: string): string {
    const digits = pad(this.clock.getUTCMilliseconds(), 3)
      .padEnd(9, "0")
      .slice(0, code.length - 1);
    const shown = code[1] === "9" ? digits.replace(/0+$/, "") : digits;
    return shown && code[0] + shown;
  }
}

/** Go's time.Duration, to the millisecond. */
export class Duration {
  readonly ms: number;

  constructor(ms: number) {
    this.ms = Math.round(ms);
  }

  toString(): string {
    const size = Math.abs(this.ms);
    if (size > 0 && size < 1000) return `${this.ms}ms`;
    const hours = size >= 3_600_000 ? `${Math.floor(size / 3_600_000)}h` : "";
    const minutes = size >= 60_000 ? `${Math.floor(size / 60_000) % 60}m` : "";
    return `${this.ms < 0 ? "-" : ""}${hours}${minutes}${(size % 60_000) / 1000}s`;
  }
}
