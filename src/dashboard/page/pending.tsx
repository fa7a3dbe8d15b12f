import type { VNode } from "preact";
import type { Pending, Refusal, Report } from "../../report/model.ts";
import { byReason, sentence } from "../../report/words.ts";
import { count, someOf } from "../../runtime/words.ts";
import { Age } from "./clock.tsx";
import type { Filter } from "./filter.ts";
import { Name, Prose } from "./names.tsx";
import { Panel, ShortList, Tally } from "./panel.tsx";
import { isUnread } from "./problems.tsx";

const TITLE = "Pending pods";

const podsIn = (pending: Pending[]): number => pending.reduce((sum, { pods }) => sum + pods.length, 0);

/** Undefined where pods cannot be read. */
export const countPending = (report: Report): number | undefined =>
  isUnread(report, "pods") ? undefined : podsIn(report.pending);

const textsOf = ({ workload, pods, why, groups }: Pending): string[] => [
  TITLE,
  workload,
  pods.join(" "),
  why,
  ...groups.flatMap((refusal) => [refusal.group, refusal.why]),
];

/** A fault that is the cause comes first in the report, and here. Any other comes last. */
function inOrder(groups: Refusal[]): Refusal[] {
  const faults = byReason(groups.filter(({ fault }) => fault)).map((refusal) => ({
    ...refusal,
    fault: true,
  }));
  const others = byReason(groups.filter(({ fault }) => !fault));
  return groups[0]?.fault ? [...faults, ...others] : [...others, ...faults];
}

export function PendingPods({ report, filter }: { report: Report; filter: Filter }): VNode {
  const all = countPending(report);
  const shown = report.pending.filter((entry) => !filter.active || filter.keeps(textsOf(entry)));
  const aside =
    all === undefined ? <span class="muted">not known</span> : <Tally all={all} shown={podsIn(shown)} />;
  return (
    <Panel title={TITLE} aside={aside}>
      <ShortList items={shown} first={4} class="entries">
        {({ workload, pods, since, verdict, why, groups }) => (
          <li key={pods[0]} class="entry">
            <div class="heading">
              <code>
                <Name of={workload} />
              </code>
              <span class="muted" title={someOf(pods, 10)}>
                {count(pods.length, "pod")}
              </span>
              {since && <Age of={since} />}
            </div>
            <p class={verdict === "unplaceable" ? "blocked" : undefined}>
              <Prose text={sentence(why)} />
            </p>
            <ShortList items={inOrder(groups)} first={4} class="reasons">
              {({ group, why, fault }) => (
                <li key={group} class={fault ? "fault" : undefined}>
                  <b>
                    <Prose text={group} />
                  </b>{" "}
                  <Prose text={why} />
                </li>
              )}
            </ShortList>
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
