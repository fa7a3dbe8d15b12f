import type { VNode } from "preact";
import type { Report } from "../../report/model.ts";
import { count } from "../../runtime/words.ts";
import type { Filter } from "./filter.ts";
import { Group, groupTexts, machinesKept, Ungrouped, ungroupedKept } from "./group.tsx";
import { Link } from "./links.tsx";
import { TimeToReady } from "./time-to-ready.tsx";

/** Every machine, by group. */
export function Fleet({ report: { groups, ungrouped }, filter }: { report: Report; filter: Filter }): VNode {
  const kept = groups
    .map((group) => ({ group, shown: machinesKept(group, filter) }))
    .filter(({ group, shown }) => shown.length > 0 || filter.keeps(groupTexts(group)));
  const loose = ungroupedKept(ungrouped, filter);
  const all = groups.reduce((sum, { machines }) => sum + machines.length, ungrouped.length);
  const matches = kept.reduce((sum, { shown }) => sum + shown.length, loose.length);
  return (
    <div class="column fleet">
      {filter.active && (
        <p class="filtering" role="status">
          {matches === 0 && "No machine matches. "}
          The filter hides {count(all - matches, "machine")}
          {kept.length < groups.length && ` and ${count(groups.length - kept.length, "group")}`}.{" "}
          {filter.withoutPods && "Running pods cannot be searched now. "}
          <Link to={{ q: "" }}>Show all</Link>
        </p>
      )}
      {kept.map(({ group, shown }) => (
        <Group key={group.name} group={group} shown={shown} />
      ))}
      {loose.length > 0 && <Ungrouped machines={ungrouped} shown={loose} />}
      {groups.length + all === 0 && <p class="card empty">No NodeGroups and no Nodes yet.</p>}
      <TimeToReady groups={kept.map(({ group }) => group)} />
    </div>
  );
}
