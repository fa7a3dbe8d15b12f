import type { VNode } from "preact";
import type { GroupReport } from "../../report/model.ts";
import { formatDuration, SECOND } from "../../runtime/time.ts";
import { count } from "../../runtime/words.ts";
import { Panel } from "./panel.tsx";

type Joins = GroupReport["joins"];

const inWords = (seconds: number): string =>
  seconds < 10 ? `${seconds.toFixed(1)}s` : formatDuration(seconds * SECOND);

function medianOf(joins: Joins): number {
  const sorted = joins.map(({ seconds }) => seconds).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? 0) + (sorted[Math.ceil(middle)] ?? 0)) / 2;
}

function Starts({
  group,
  warm,
  longest,
}: {
  group: GroupReport;
  warm: boolean;
  longest: number;
}): VNode | null {
  const joins = group.joins.filter((join) => join.warm === warm);
  if (joins.length === 0) return null;
  const share = (seconds: number): string => `${(100 * seconds) / longest}%`;
  return (
    <tr data-phase={warm ? "Warm" : "Launching"}>
      <th scope="row">{group.name}</th>
      <td>{warm ? "warm" : "cold"}</td>
      <td class="plot">
        <span class="bar" style={{ "--fill": share(medianOf(joins)) }}>
          {joins.map(({ id, at, seconds }) => (
            <i key={id + at} style={{ left: share(seconds) }} title={`${id}: ${inWords(seconds)}`} />
          ))}
        </span>
      </td>
      <td class="figure">{inWords(medianOf(joins))}</td>
      <td class="muted">{count(joins.length, "start")}</td>
    </tr>
  );
}

export function TimeToReady({ groups }: { groups: GroupReport[] }): VNode | null {
  const all = groups.flatMap(({ joins }) => joins.map(({ seconds }) => seconds));
  if (all.length === 0) return null;
  const longest = Math.max(...all, 1);
  return (
    <Panel
      title="Time to Ready"
      aside={<span class="muted">the median of recent starts, and a dot for each</span>}
    >
      <table class="starts">
        <tbody>
          {groups.flatMap((group) =>
            [true, false].map((warm) => (
              <Starts key={`${group.name} ${warm}`} group={group} warm={warm} longest={longest} />
            )),
          )}
        </tbody>
      </table>
    </Panel>
  );
}
