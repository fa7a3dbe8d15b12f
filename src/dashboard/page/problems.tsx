import type { VNode } from "preact";
import type { Problem, Report, Warning } from "../../report/model.ts";
import { Subject } from "./links.tsx";
import { Prose } from "./names.tsx";
import { ShortList } from "./panel.tsx";

/** A list that could not be read is not an empty one. */
export const isUnread = ({ gaps }: Report, kind: string): boolean =>
  gaps.some(
    ({ source, state }) =>
      (state === "forbidden" || state === "starting") && source.split(",").includes(kind),
  );

/** The filter hides none of them. */
export function Problems({ problems, gaps }: { problems: Problem[]; gaps: Warning[] }): VNode | null {
  // A first look starts the watches, and Events are nearly always a moment late.
  const notes = gaps.filter(
    ({ state, source }) => state !== "stale" && !(state === "starting" && source === "events"),
  );
  if (problems.length + notes.length === 0) return null;
  return (
    <section class="card problems" aria-label="Problems" tabIndex={-1}>
      <ShortList items={problems} first={4} class="rows">
        {({ severity, subject, message }) => {
          const [kind = "", ...name] = subject.split(" ");
          return (
            <li key={subject + message}>
              <span class={`badge ${severity}`}>{severity}</span>
              <p>
                <Subject kind={kind} name={name.join(" ")} /> <Prose text={message} />
              </p>
            </li>
          );
        }}
      </ShortList>
      <ShortList items={notes} first={4} class="rows">
        {({ state, message }) => (
          <li key={state}>
            <span class="badge">note</span>
            <p>{message}</p>
          </li>
        )}
      </ShortList>
    </section>
  );
}
