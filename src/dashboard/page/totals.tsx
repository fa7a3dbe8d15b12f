import type { VNode } from "preact";
import { ARRIVING, type Phase } from "../../api/node-group.ts";
import type { Report } from "../../report/model.ts";
import { figure } from "../../runtime/words.ts";

const TOTALS: { label: string; phases: readonly Phase[] }[] = [
  { label: "In warm pools", phases: ["Warm", "Warming"] },
  { label: "Starting", phases: ARRIVING },
  { label: "Ready", phases: ["Ready"] },
  { label: "Draining", phases: ["Draining"] },
  { label: "Failed", phases: ["Failed"] },
];

function Total({ label, tone, value }: { label: string; tone: string; value: number | undefined }): VNode {
  return (
    <div data-phase={tone} class={value ? undefined : "none"}>
      <dt>{label}</dt>
      <dd>{value === undefined ? "?" : figure(value)}</dd>
    </div>
  );
}

/** Doubles as the key to the colours. */
export function Totals({ report: { groups, ungrouped, pending, gaps } }: { report: Report }): VNode {
  const machines = [...groups.flatMap((group) => group.machines), ...ungrouped];
  const podsUnknown = gaps.some(({ source }) => source.split(",").includes("pods"));
  const pods = pending.reduce((sum, each) => sum + each.pods.length, 0);
  return (
    <dl class="card totals">
      {TOTALS.map(({ label, phases }) => (
        <Total
          key={label}
          label={label}
          tone={phases[0] ?? ""}
          value={machines.filter(({ phase }) => phases.includes(phase)).length}
        />
      ))}
      <Total label="Pending pods" tone="Pending" value={podsUnknown ? undefined : pods} />
    </dl>
  );
}
