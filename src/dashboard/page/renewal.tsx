import type { VNode } from "preact";
import type { GroupReport } from "../../report/model.ts";
import { groupBy } from "../../runtime/collections.ts";
import { count, someOf } from "../../runtime/words.ts";
import { Until } from "./clock.tsx";
import { shortName } from "./machine.tsx";
import { ShortList } from "./panel.tsx";

const BADGES: Record<string, [label: string, tone: string]> = {
  Halted: ["halted", "error"],
  Blocked: ["blocked", "warning"],
  OutsideWindow: ["outside window", ""],
};

/** A group's roll: how far it has come, the nodes under way, and what the others wait for. */
export function Renewal({ group, open }: { group: GroupReport; open(name: string): void }): VNode | null {
  const { name, renewal, targetSize = 0 } = group;
  if (!renewal?.toReplace) return null;
  const { state, message, toReplace, underWay, due } = renewal;
  const [label, tone] = BADGES[state] ?? ["renewing", ""];
  const total = Math.max(targetSize, toReplace);
  return (
    <section class="renewal" data-state={state} aria-label={`Renewal of ${name}`}>
      <div class="progress">
        <span class={`badge ${tone}`}>{label}</span>
        <span class="bar" style={{ "--fill": `${100 - (100 * toReplace) / total}%` }} />
        <span>
          {toReplace} of {count(total, "node")} to replace
        </span>
      </div>
      {state === "Halted" && <p>{message}</p>}
      <ShortList items={underWay} first={3} class="steps">
        {({ id, node = id, progress, soakEndsAt }) => (
          <li key={id}>
            <button type="button" class="link" onClick={() => open(node)}>
              <code>{shortName(node)}</code>
            </button>{" "}
            {progress}
            {soakEndsAt && (
              <b>
                {" "}
                (<Until time={soakEndsAt} /> left)
              </b>
            )}
          </li>
        )}
      </ShortList>
      <ShortList items={[...groupBy(due, ({ waitsFor }) => waitsFor)]} first={3} class="steps">
        {([waitsFor, same]) => (
          <li key={waitsFor}>
            <code>
              {someOf(
                same.map(({ id, node = id }) => shortName(node)),
                2,
              )}
            </code>{" "}
            {same.length === 1 ? "waits" : "wait"}: {waitsFor}
          </li>
        )}
      </ShortList>
    </section>
  );
}
