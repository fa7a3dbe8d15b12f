import type { ComponentChildren, VNode } from "preact";
import { memo } from "preact/compat";
import { ARRIVING } from "../../api/node-group.ts";
import type { MachineReport } from "../../report/model.ts";
import { count } from "../../runtime/words.ts";
import { Age, Until } from "./clock.tsx";

interface Props {
  machine: MachineReport;
  tabIndex: number;
}

export const nameOf = ({ node, id }: Pick<MachineReport, "node" | "id">): string => node ?? id;

/** Without the domain that all of a cluster's Nodes share. */
export const shortName = (name: string): string => name.replace(/\.([\w-]+\.)*internal$/, "");

const fillOf = ({ cpuPercent = 0, memoryPercent = 0 }: MachineReport): number =>
  Math.min(Math.max(cpuPercent, memoryPercent), 100);

function labelOf(machine: MachineReport): string {
  const { phase, pods, why, removeAt } = machine;
  const load = pods === undefined ? undefined : `${count(pods, "pod")}, ${fillOf(machine)}% requested`;
  return [nameOf(machine), phase, load, why, removeAt && "unneeded"].filter(Boolean).join(", ");
}

function captionOf({ phase, pods, since, removeAt, fromPool, cordoned }: MachineReport): ComponentChildren {
  if (removeAt) return ["may go in ", <Until key="time" time={removeAt} />];
  if (ARRIVING.includes(phase)) {
    return [fromPool ? "warm start, " : "cold start, ", since && <Age key="time" of={since} />];
  }
  if (pods === undefined || (phase !== "Ready" && phase !== "Draining")) return phase.toLowerCase();
  return count(pods, "pod") + (cordoned ? ", cordoned" : "");
}

export function Tile({ machine, tabIndex }: Props): VNode {
  const { id, phase, pods, removeAt } = machine;
  const loaded = pods !== undefined && (phase === "Ready" || phase === "Draining");
  return (
    <button
      type="button"
      class={removeAt ? "tile unneeded" : "tile"}
      data-id={id}
      data-phase={phase}
      style={{ "--fill": `${fillOf(machine)}%` }}
      title={labelOf(machine)}
      aria-label={labelOf(machine)}
      tabIndex={tabIndex}
    >
      <span class="name">{shortName(nameOf(machine))}</span>
      {phase !== "Warm" && (
        <span class="caption">
          <span>{captionOf(machine)}</span>
          {loaded && <span>{fillOf(machine)}%</span>}
        </span>
      )}
    </button>
  );
}

const DRAWN = ["id", "phase", "why", "removeAt", "pods", "cpuPercent", "memoryPercent"] as const;

/** Of thousands, few change from one second to the next. */
export const Cell = memo(
  ({ machine, tabIndex }: Props) => (
    <button
      type="button"
      class={machine.removeAt ? "cell unneeded" : "cell"}
      data-id={machine.id}
      data-phase={machine.phase}
      style={{ "--fill": `${fillOf(machine)}%` }}
      title={labelOf(machine)}
      tabIndex={tabIndex}
    />
  ),
  (before, after) =>
    before.tabIndex === after.tabIndex &&
    DRAWN.every((field) => before.machine[field] === after.machine[field]),
);
