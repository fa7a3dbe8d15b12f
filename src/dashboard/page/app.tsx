import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { describeTotalCost } from "../../report/cost.ts";
import type { View } from "../protocol.ts";
import { Clock } from "./clock.tsx";
import { Details } from "./details.tsx";
import { Drains } from "./drains.tsx";
import { filtered } from "./filter.ts";
import { Group, Ungrouped } from "./group.tsx";
import { Header } from "./header.tsx";
import { Problems, Staleness } from "./notices.tsx";
import { PendingPods } from "./pending.tsx";
import { usePolled } from "./polling.ts";
import { TimeToReady } from "./time-to-ready.tsx";
import { Timeline } from "./timeline.tsx";
import { Totals } from "./totals.tsx";

function Board({ view, query }: { view: View; query: string }): VNode {
  const [opened, open] = useState<string | undefined>(undefined);
  const { groups, ungrouped, drains, pending, timeline } = filtered(view.report, query);
  const cost = describeTotalCost(view.report.groups);
  return (
    <main>
      <Totals report={view.report} />
      {cost && <p class="cost muted">The groups cost {cost}</p>}
      <Problems problems={view.report.problems} gaps={view.report.gaps} />
      <div class="columns">
        <div class="column fleet">
          {groups.map((group) => (
            <Group key={group.name} group={group} open={open} />
          ))}
          {ungrouped.length > 0 && <Ungrouped machines={ungrouped} open={open} />}
          {groups.length + ungrouped.length === 0 && (
            <p class="card empty">
              {query ? "No machine matches the filter." : "No NodeGroups and no Nodes yet."}
            </p>
          )}
          <TimeToReady groups={groups} />
        </div>
        <div class="column activity">
          <Drains drains={drains} open={open} />
          <PendingPods pending={pending} />
          <Timeline timeline={timeline} />
        </div>
      </div>
      {opened && <Details key={opened} name={opened} sandbox={view.sandbox} close={() => open(undefined)} />}
    </main>
  );
}

export function App(): VNode {
  const { value: view, receivedAt, skewMs = 0 } = usePolled<View>("api/view");
  const [query, setQuery] = useState("");
  const problems = view?.report.problems.length;
  const title = `${problems ? `(${problems}) ` : ""}${view?.cluster ? `${view.cluster} · ` : ""}nodetide`;
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <Clock skewMs={skewMs}>
      <Header view={view} query={query} setQuery={setQuery} />
      <Staleness receivedAt={receivedAt} gaps={view?.report.gaps ?? []} />
      {view && <Board view={view} query={query} />}
    </Clock>
  );
}
