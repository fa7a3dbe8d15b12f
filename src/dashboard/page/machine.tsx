import type { ComponentChildren, VNode } from "preact";
import { memo } from "preact/compat";
import { ARRIVING } from "../../api/node-group.ts";
import type { MachineReport, Report } from "../../report/model.ts";
import { formatDuration } from "../../runtime/time.ts";
import { count } from "../../runtime/words.ts";
import { Age, useNow } from "./clock.tsx";
import { Name, shortName } from "./names.tsx";

interface Props {
  machine: MachineReport;
  /** Its part in a roll. */
  part: string | undefined;
  tabIndex: number;
}

export const nameOf = ({ node, id }: Pick<MachineReport, "node" | "id">): string => node ?? id;

export const everyMachine = ({ groups, ungrouped }: Report): MachineReport[] => [
  ...groups.flatMap(({ machines }) => machines),
  ...ungrouped,
];

const fillOf = ({ cpuPercent = 0, memoryPercent = 0 }: MachineReport): number =>
  Math.min(Math.max(cpuPercent, memoryPercent), 100);

function labelOf(machine: MachineReport, part?: string): string {
  const { phase, pods, why, removeAt } = machine;
  const load = pods === undefined ? undefined : `${count(pods, "pod")}, ${fillOf(machine)}% requested`;
  return [nameOf(machine), phase, load, why, removeAt && "unneeded", part].filter(Boolean).join(", ");
}

const startOf = ({ fromPool }: MachineReport): string => (fromPool ? "warm start" : "cold start");

/** What its tile and its panel say of it. */
export const machineTexts = (machine: MachineReport): (string | false | undefined)[] => [
  labelOf(machine),
  machine.id,
  machine.zone,
  machine.instanceType,
  machine.lifecycle,
  machine.cloudState,
  machine.removeAt && "may go in now",
  ARRIVING.includes(machine.phase) && startOf(machine),
];

function Unneeded({ until }: { until: string }): VNode {
  const left = Date.parse(until) - useNow();
  return <time dateTime={until}>{left > 0 ? `may go in ${formatDuration(left)}` : "may go now"}</time>;
}

function captionOf(machine: MachineReport): ComponentChildren {
  const { phase, pods, since, removeAt, cordoned } = machine;
  if (removeAt) return <Unneeded until={removeAt} />;
  if (ARRIVING.includes(phase)) {
    return [`${startOf(machine)}, `, since && <Age key="time" of={since} />];
  }
  if (pods === undefined || (phase !== "Ready" && phase !== "Draining")) return phase.toLowerCase();
  return count(pods, "pod") + (cordoned ? ", cordoned" : "");
}

export function Tile({ machine, part, tabIndex }: Props): VNode {
  const { id, phase, pods, removeAt } = machine;
  const loaded = pods !== undefined && (phase === "Ready" || phase === "Draining");
  return (
    <button
      type="button"
      class={removeAt ? "tile unneeded" : "tile"}
      data-id={id}
      data-phase={phase}
      style={{ "--fill": `${fillOf(machine)}%` }}
      title={labelOf(machine, part)}
      aria-label={labelOf(machine, part)}
      tabIndex={tabIndex}
    >
      {part && (
        <span class="part" data-part={part}>
          {part}
        </span>
      )}
      <Name of={shortName(nameOf(machine))} fits={14} />
      {phase !== "Warm" && (
        <span class="caption">
          <span class="state">{captionOf(machine)}</span>
          {loaded && <span>{fillOf(machine)}%</span>}
        </span>
      )}
    </button>
  );
}

const DRAWN = ["id", "phase", "why", "removeAt", "pods", "cpuPercent", "memoryPercent"] as const;

/** Of thousands, few change from one second to the next. */
export const Cell = memo(
  ({ machine, part, tabIndex }: Props) => (
    <button
      type="button"
      class={machine.removeAt ? "cell unneeded" : "cell"}
      data-id={machine.id}
      data-phase={machine.phase}
      style={{ "--fill": `${fillOf(machine)}%` }}
      data-part={part}
      title={labelOf(machine, part)}
      tabIndex={tabIndex}
    />
  ),
  (before, after) =>
    before.tabIndex === after.tabIndex &&
    before.part === after.part &&
    DRAWN.every((field) => before.machine[field] === after.machine[field]),
);
