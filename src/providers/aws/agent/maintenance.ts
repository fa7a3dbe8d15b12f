import { required } from "../../metadata-http.ts";
import { malformed, parseJson, type Source, type SourceNotice } from "../../metadata-source.ts";
import { type Imds, POLL_MS } from "./imds.ts";

const PATH = "meta-data/events/maintenance/scheduled";
const STOPS_THE_MACHINE = ["instance-reboot", "system-reboot", "instance-stop", "instance-retirement"];

interface ScheduledEvent {
  EventId: string;
  Code?: string;
  State?: string;
  Description?: string;
  NotBefore?: string;
  NotAfter?: string;
}

interface MaintenanceOptions {
  /** An event is left alone until its window is this near. */
  leadMs?: number;
  bootedAt: number;
}

function parse(body: string): ScheduledEvent[] {
  const events = parseJson(PATH, body || "[]");
  if (!Array.isArray(events) || !events.every((event) => typeof event?.EventId === "string"))
    throw malformed(PATH, body);
  return events;
}

const isActive = ({ State, Description }: ScheduledEvent): boolean =>
  !/^(completed|cancell?ed)$/i.test(`${State}`) && !/^\[(Completed|Canceled)\]/.test(`${Description}`);

function noticeOf(event: ScheduledEvent, noticedAt: number): SourceNotice {
  const { EventId, Code = "", State, Description = "", NotBefore = "", NotAfter = "" } = event;
  const forced = STOPS_THE_MACHINE.includes(Code);
  const opens = Date.parse(NotBefore);
  return {
    eventId: EventId,
    description: `${Code} will occur between ${NotBefore} and ${NotAfter} because ${Description}`,
    action: "drain",
    forced,
    // A window that was already open says nothing of when the machine goes.
    deadline: forced && opens > noticedAt ? opens : undefined,
    details: { State, StartTime: new Date(noticedAt), EndTime: new Date(NotAfter || NotBefore) },
  };
}

/** Scheduled reboots, stops and retirements. */
export function maintenanceSource(
  imds: Pick<Imds, "get" | "clock">,
  { leadMs = Infinity, bootedAt }: MaintenanceOptions,
): Source {
  const noticedAt = new Map<string, number>();
  const isDistant = ({ NotBefore = "" }: ScheduledEvent): boolean =>
    Date.parse(NotBefore) - imds.clock.now() > leadMs;
  return {
    monitor: "SCHEDULED_EVENT_MONITOR",
    reason: "Maintenance",
    intervalMs: POLL_MS.other,
    async read(recorded) {
      const due = parse(required(PATH, await imds.get(PATH))).filter(
        (event) => isActive(event) && !isDistant(event),
      );
      for (const { eventId, since } of recorded) noticedAt.set(eventId, Date.parse(since));
      const active = due.flatMap((event) => {
        const since = noticedAt.get(event.EventId) ?? imds.clock.now();
        noticedAt.set(event.EventId, since);
        const notice = noticeOf(event, since);
        // An event stays on the list for a while after the restart that it announced.
        return notice.forced && since < bootedAt ? [] : [notice];
      });
      return { active, isOver: () => true };
    },
  };
}
