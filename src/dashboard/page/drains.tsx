import type { VNode } from "preact";
import type { Drain } from "../../report/model.ts";
import { describeDrainPod, describeStep, sentence } from "../../report/words.ts";
import { formatDuration } from "../../runtime/time.ts";
import { Age, useNow } from "./clock.tsx";
import { nameOf, shortName } from "./machine.tsx";
import { Panel, ShortList } from "./panel.tsx";

function Countdown({ since, deadline }: { since: string | undefined; deadline: string }): VNode {
  const end = Date.parse(deadline);
  const left = Math.max(end - useNow(), 0);
  const whole = Math.max(end - Date.parse(since ?? deadline), left, 1);
  return (
    <div class="countdown">
      <span class="bar" style={{ "--fill": `${(100 * left) / whole}%` }} />
      <time dateTime={deadline}>{left > 0 ? `${formatDuration(left)} left` : "deadline passed"}</time>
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
            <code>{pod.name}</code>
            <span class={pod.state}>{describeDrainPod(pod)}</span>
          </li>
        )}
      </ShortList>
    </>
  );
}

export function Drains({ drains, open }: { drains: Drain[]; open(name: string): void }): VNode {
  return (
    <Panel title="Drains" aside={<span class="muted">{drains.length || "none"}</span>}>
      <ShortList items={drains} first={3} class="entries">
        {(drain) => (
          <li key={nameOf(drain)} data-phase="Draining">
            <div class="heading">
              <button type="button" class="link" onClick={() => open(nameOf(drain))}>
                <code>{shortName(nameOf(drain))}</code>
              </button>
              <span class="muted">{drain.group}</span>
              {drain.since && <Age of={drain.since} />}
            </div>
            <p>
              {sentence(drain.why)} {sentence(describeStep(drain))}
            </p>
            <DrainProgress drain={drain} />
          </li>
        )}
      </ShortList>
    </Panel>
  );
}
