import type { VNode } from "preact";
import type { TimelineEntry } from "../../report/model.ts";
import { timeOfDay } from "./clock.tsx";
import type { Filter } from "./filter.ts";
import { Subject } from "./links.tsx";
import { Prose } from "./names.tsx";
import { Hidden, Panel, ShortList } from "./panel.tsx";

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full" });
const ZONE = new Intl.DateTimeFormat("en-GB", { timeZoneName: "short" });

const dayOf = (at: string | number): string => DAY.format(new Date(at));
const zone = (): string | undefined =>
  ZONE.formatToParts().find(({ type }) => type === "timeZoneName")?.value;
const kindOf = ({ kind }: TimelineEntry): string => (kind === "NodeGroup" ? "group" : kind.toLowerCase());

/** An entry from another day than the one above it, or than today, is headed by its date. */
export function Entries({ entries, first }: { entries: TimelineEntry[]; first: number }): VNode {
  return (
    <ShortList items={entries} first={first} class="timeline">
      {(entry) => {
        const { at, subject, reason, message, warning } = entry;
        const above = entries[entries.indexOf(entry) - 1]?.at ?? Date.now();
        return (
          <li key={at + subject + message} class={warning ? "warning" : undefined}>
            {dayOf(at) !== dayOf(above) && <h3>{dayOf(at)}</h3>}
            <time dateTime={at} title={`${at}, ${reason}`}>
              {timeOfDay(at)}
            </time>
            <p>
              <Subject kind={kindOf(entry)} name={subject} /> <Prose text={message} />
            </p>
          </li>
        );
      }}
    </ShortList>
  );
}

export function Timeline({ timeline, filter }: { timeline: TimelineEntry[]; filter: Filter }): VNode {
  const shown = timeline.filter(
    (one) =>
      !filter.active || filter.keeps([timeOfDay(one.at), kindOf(one), one.subject, one.reason, one.message]),
  );
  const aside = (
    <>
      <span class="muted">{timeline.length > 0 ? `newest first, in ${zone()}` : "nothing yet"}</span>
      <Hidden count={timeline.length - shown.length} />
    </>
  );
  return (
    <Panel title="Timeline" aside={aside}>
      <Entries entries={shown} first={8} />
    </Panel>
  );
}
