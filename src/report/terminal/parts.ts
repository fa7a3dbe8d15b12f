// What `status` and `explain` both show.

import type { Phase } from "../../api/node-group.ts";
import { formatDuration } from "../../runtime/time.ts";
import type { Drain, MachineReport, Refusal, Warning } from "../model.ts";
import { byReason, describeDrainPod } from "../words.ts";
import type { Excerpt } from "./excerpt.ts";
import { type Line, type Span, type Tone, table, toned } from "./lines.ts";

const PHASE_TONES: Record<Phase, Tone> = {
  Warming: "blue",
  Warm: "blue",
  Launching: "cyan",
  Joining: "cyan",
  Ready: "green",
  Draining: "yellow",
  Failed: "red",
  Gone: "dim",
};

export const ago = (time: string | undefined, now: number): string =>
  time ? formatDuration(now - Date.parse(time)) : "";

/** Those that put the whole answer in doubt, and the rest, which are footnotes. */
export function warningLines(gaps: Warning[]): { warnings: Line[]; notes: Line[] } {
  const isSevere = ({ state }: Warning): boolean => state === "stopped" || state === "stale";
  return {
    warnings: gaps.filter(isSevere).map(({ message }) => [toned("red", message)]),
    notes: gaps.filter((warning) => !isSevere(warning)).map(({ message }) => [toned("dim", message)]),
  };
}

function noteOn({ why, removeAt, fromPool, phase, cloudState }: MachineReport, now: number): string {
  if (removeAt) return `unneeded; may go in ${formatDuration(Date.parse(removeAt) - now)}`;
  if (fromPool) return why ?? "from the warm pool";
  return why ?? (phase === "Warm" || phase === "Warming" ? (cloudState ?? "") : "");
}

export function machineTable(machines: MachineReport[], now: number): Line[] {
  if (machines.length === 0) return [];
  const percent = (value: number | undefined): string => (value === undefined ? "" : `${value}%`);
  const rows = machines.map((machine): Span[] => [
    toned(PHASE_TONES[machine.phase], machine.phase),
    machine.id,
    machine.node ?? "",
    machine.instanceType ?? "",
    machine.lifecycle ?? "",
    ago(machine.since, now),
    String(machine.pods ?? ""),
    percent(machine.cpuPercent),
    percent(machine.memoryPercent),
    noteOn(machine, now),
  ]);
  return table(rows, ["PHASE", "INSTANCE", "NODE", "TYPE", "LIFECYCLE", "AGE", "PODS", "CPU", "MEM", "NOTE"]);
}

export function deadlineOf({ deadline }: Drain, now: number): Span {
  if (!deadline) return toned("dim", "no deadline");
  const left = Date.parse(deadline) - now;
  return toned(
    "red",
    left > 0 ? `deadline in ${formatDuration(left)}` : `deadline passed ${formatDuration(-left)} ago`,
  );
}

export const drainPodTable = (pods: Drain["pods"] = []): Line[] =>
  table(
    pods.map((pod) => [pod.name, toned(pod.state === "blocked" ? "yellow" : "dim", describeDrainPod(pod))]),
  );

export function refusalTable(refusals: Refusal[], most: number, excerpt: Excerpt): Line[] {
  const rows = (refusals.length > most && !excerpt.all ? byReason(refusals) : refusals).map(
    ({ group, why }) => [group, why],
  );
  return excerpt.first(rows, most, "reason", table);
}
