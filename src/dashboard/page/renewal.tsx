import type { VNode } from "preact";
import type { GroupReport, MachineReport, RenewalReport } from "../../report/model.ts";
import { groupBy } from "../../runtime/collections.ts";
import { count, figure } from "../../runtime/words.ts";
import { TimeLeft } from "./clock.tsx";
import { MachineLink } from "./links.tsx";
import { nameOf } from "./machine.tsx";
import { Prose } from "./names.tsx";
import { ShortList } from "./panel.tsx";

const BADGES: Record<string, [label: string, tone: string]> = {
  Halted: ["roll halted", "error"],
  Blocked: ["roll blocked", "warning"],
  OutsideWindow: ["roll outside its window", ""],
};

const badgeOf = ({ state }: RenewalReport): [string, string] => BADGES[state] ?? ["rolling", "active"];

/** A machine's part in its group's roll, in a word. */
export function rolesOf({ renewal }: GroupReport): (machine: MachineReport) => string | undefined {
  const roles = new Map(renewal?.due.map(({ id }) => [id, "due"]));
  for (const { id, replacement = "", canary } of renewal?.underWay ?? [])
    roles.set(id, "outgoing").set(replacement, canary ? "canary" : "new");
  return (machine) => {
    const role = roles.get(machine.id) ?? roles.get(nameOf(machine));
    return machine.outdated && (role ?? "due") === "due" ? "outdated" : role;
  };
}

export function renewalTexts({ renewal }: GroupReport): (string | undefined)[] {
  if (!renewal?.toReplace) return [];
  const { state, message, underWay, due } = renewal;
  return [
    badgeOf(renewal)[0],
    state,
    message,
    ...underWay.flatMap(({ node, why, progress }) => [node, why, progress]),
    ...due.map(({ waitsFor }) => waitsFor),
  ];
}

/** A group's roll: how far it has come, the nodes under way, and what the others wait for. */
export function Renewal({ group }: { group: GroupReport }): VNode | null {
  const { name, renewal, targetSize = 0 } = group;
  if (!renewal?.toReplace) return null;
  const { state, message, toReplace, underWay, due } = renewal;
  const [label, tone] = badgeOf(renewal);
  const total = Math.max(targetSize, toReplace);
  // A halt's message says more than what each node waits for.
  const waiting = due.filter((one) => one.state !== "Halted");
  // The report lists only the first of them.
  const listsAll = underWay.length + due.length >= toReplace;
  return (
    <section class="entry renewal" data-state={state} aria-label={`Renewal of ${name}`}>
      <div class="progress">
        <span class={`badge ${tone}`}>{label}</span>
        <span class="bar" style={{ "--fill": `${100 - (100 * toReplace) / total}%` }} />
        <span>
          {figure(toReplace)} of {count(total, "node")} still to replace
        </span>
      </div>
      {state === "Halted" && (
        <p>
          <Prose text={message ?? ""} />
        </p>
      )}
      <ShortList items={underWay} first={3} class="steps">
        {({ id, node, progress, soakEndsAt }) => (
          <li key={id}>
            <MachineLink id={id} node={node} /> <Prose text={progress} />{" "}
            {soakEndsAt && (
              <b>
                (<TimeLeft until={soakEndsAt} then="ending" />)
              </b>
            )}
          </li>
        )}
      </ShortList>
      <ShortList items={[...groupBy(waiting, ({ waitsFor }) => waitsFor)]} first={3} class="steps">
        {([waitsFor, [first, ...others]]) => (
          <li key={waitsFor}>
            <MachineLink id={first.id} node={first.node} />{" "}
            {others.length > 0
              ? `and ${listsAll ? "" : "at least "}${figure(others.length)} more wait`
              : "waits"}
            : <Prose text={waitsFor} />
          </li>
        )}
      </ShortList>
    </section>
  );
}
