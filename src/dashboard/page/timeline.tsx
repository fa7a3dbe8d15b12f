import type { VNode } from "preact";
import type { TimelineEntry } from "../../report/model.ts";
import { timeOfDay } from "./clock.tsx";
import { shortName } from "./machine.tsx";
import { Panel, ShortList } from "./panel.tsx";

export function Timeline({ timeline }: { timeline: TimelineEntry[] }): VNode {
  return (
    <Panel title="Timeline" aside={timeline.length === 0 && <span class="muted">nothing yet</span>}>
      <ShortList items={timeline} first={8} class="timeline">
        {({ at, subject, reason, message, warning }) => (
          <li key={at + subject + message} class={warning ? "warning" : undefined}>
            <time dateTime={at} title={`${new Date(at).toLocaleString()}, ${reason}`}>
              {timeOfDay(at)}
            </time>
            <p>
              <b>{shortName(subject)}</b> {message}
            </p>
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
