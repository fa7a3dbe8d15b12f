import type { VNode } from "preact";
import type { Drain, Report } from "../../report/model.ts";
import { describeDrainPod, describeStep, sentence } from "../../report/words.ts";
import { count } from "../../runtime/words.ts";
import { Age, TimeLeft, useNow } from "./clock.tsx";
import type { Filter } from "./filter.ts";
import { MachineLink } from "./links.tsx";
import { nameOf } from "./machine.tsx";
import { Name, Prose } from "./names.tsx";
import { Panel, ShortList, Tally } from "./panel.tsx";

function Countdown({ since, deadline }: { since: string | undefined; deadline: string }): VNode {
  const end = Date.parse(deadline);
  const left = Math.max(end - useNow(), 0);
  const whole = Math.max(end - Date.parse(since ?? deadline), left, 1);
  return (
    <div class="progress">
      <span class="bar" style={{ "--fill": `${(100 * left) / whole}%` }} />
      <TimeLeft until={deadline} then="deadline passed" />
    </div>
  );
}

export function DrainProgress({ drain: { since, deadline, pods = [] } }: { drain: Drain }): VNode {
  return (
    <>
      {deadline && <Countdown since={since} deadline={deadline} />}
      <ShortList items={pods} first={3} class="pairs">
        {(pod) => (
          <li key={pod.name}>
            <code>
              <Name of={pod.name} />
            </code>
            <span class={pod.state}>
              <Prose text={describeDrainPod(pod)} />
            </span>
          </li>
        )}
      </ShortList>
    </>
  );
}

const textsOf = (drain: Drain): (string | undefined)[] => [
  "drains draining",
  drain.id,
  drain.node,
  drain.group,
  drain.reason,
  sentence(drain.why),
  sentence(describeStep(drain)),
  ...(drain.pods ?? []).flatMap((pod) => [pod.name, describeDrainPod(pod)]),
];

export function Drains({ report: { drains, groups }, filter }: { report: Report; filter: Filter }): VNode {
  const shown = drains.filter((drain) => !filter.active || filter.keeps(textsOf(drain)));
  // The totals count these as Draining.
  const kept = groups
    .flatMap(({ renewal }) => renewal?.underWay ?? [])
    .filter(({ step }) => step === "soaking");
  const aside = (
    <>
      <Tally all={drains.length} shown={shown.length} />
      {kept.length > 0 && <span class="muted end">{count(kept.length, "drained node")} kept for a roll</span>}
    </>
  );
  return (
    <Panel title="Drains" aside={aside}>
      <ShortList items={shown} first={3} class="entries">
        {(drain) => (
          <li key={nameOf(drain)} class="entry" data-phase="Draining">
            <div class="heading">
              <MachineLink id={drain.id} node={drain.node} />
              <span class="muted">{drain.group && <Prose text={`in ${drain.group}`} />}</span>
              {drain.since && <Age of={drain.since} />}
            </div>
            <p>
              <Prose text={`${sentence(drain.why)} ${sentence(describeStep(drain))}`} />
            </p>
            <DrainProgress drain={drain} />
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
