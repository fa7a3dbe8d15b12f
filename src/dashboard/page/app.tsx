import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Report } from "../../report/model.ts";
import type { View } from "../protocol.ts";
import { useAddress } from "./address.ts";
import { Clock, FrozenAt } from "./clock.tsx";
import { Details } from "./details.tsx";
import { Drains } from "./drains.tsx";
import { type Filter, useFilter } from "./filter.ts";
import { Fleet } from "./fleet.tsx";
import { Header } from "./header.tsx";
import { PendingPods } from "./pending.tsx";
import { usePolled } from "./polling.ts";
import { Problems } from "./problems.tsx";
import { Savings } from "./savings.tsx";
import { StaleBanner, useStale } from "./staleness.tsx";
import { Timeline } from "./timeline.tsx";
import { Totals } from "./totals.tsx";

function Board({ report, filter, frozen }: { report: Report; filter: Filter; frozen: boolean }): VNode {
  return (
    <main class={frozen ? "frozen" : undefined} tabIndex={-1}>
      <Totals report={report} />
      <Problems problems={report.problems} gaps={report.gaps} />
      <div class="columns">
        <Fleet report={report} filter={filter} />
        <div class="column activity">
          <Drains report={report} filter={filter} />
          <PendingPods report={report} filter={filter} />
          <Savings report={report} filter={filter} />
          <Timeline timeline={report.timeline} filter={filter} />
        </div>
      </div>
    </main>
  );
}

export function App(): VNode {
  const { value: view, silent = false, skewMs = 0 } = usePolled<View>("api/view");
  const { q, machine } = useAddress();
  const filter = useFilter(q, silent);
  const stale = useStale(view?.report, silent);
  const problems = view?.report.problems.length;
  const title = [
    stale ? "(stale) " : problems && `(${problems}) `,
    view?.cluster && `${view.cluster} · `,
    "nodetide",
  ]
    .filter(Boolean)
    .join("");
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <Clock skewMs={skewMs}>
      <FrozenAt.Provider value={stale?.at}>
        <Header view={view} stale={stale} query={q} />
        {stale && <StaleBanner stale={stale} covered={Boolean(view && machine)} />}
        {view && <Board report={view.report} filter={filter} frozen={stale !== undefined} />}
        {view && machine && <Details key={machine} name={machine} view={view} stale={stale} />}
      </FrozenAt.Provider>
    </Clock>
  );
}
