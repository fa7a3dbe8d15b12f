import type { VNode } from "preact";
import type { Pending } from "../../report/model.ts";
import { byReason, sentence } from "../../report/words.ts";
import { count, someOf } from "../../runtime/words.ts";
import { Age } from "./clock.tsx";
import { Panel, ShortList } from "./panel.tsx";

export function PendingPods({ pending }: { pending: Pending[] }): VNode {
  const total = pending.reduce((sum, { pods }) => sum + pods.length, 0);
  return (
    <Panel title="Pending pods" aside={<span class="muted">{total || "none seen"}</span>}>
      <ShortList items={pending} first={4} class="entries">
        {({ workload, pods, since, verdict, why, groups }) => (
          <li key={workload + why + JSON.stringify(groups)}>
            <div class="heading">
              <code>{workload}</code>
              <span class="muted" title={someOf(pods, 10)}>
                {count(pods.length, "pod")}
              </span>
              {since && <Age of={since} />}
            </div>
            <p class={verdict === "unplaceable" ? "blocked" : undefined}>{sentence(why)}</p>
            <ShortList items={groups.length > 4 ? byReason(groups) : groups} first={4} class="reasons">
              {({ group, why }) => (
                <li key={group}>
                  <b>{group}</b>
                  <span>{why}</span>
                </li>
              )}
            </ShortList>
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
