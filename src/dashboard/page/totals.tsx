import type { VNode } from "preact";
import { ARRIVING, type Phase } from "../../api/node-group.ts";
import { describeBasis, HOURS_A_MONTH, totalCostOf } from "../../report/cost.ts";
import type { GroupReport, Report } from "../../report/model.ts";
import { count, dollars, figure } from "../../runtime/words.ts";
import { everyMachine } from "./machine.tsx";
import { countPending } from "./pending.tsx";
import { isUnread } from "./problems.tsx";

const TOTALS: { label: string; phases: readonly Phase[] }[] = [
  { label: "Warm", phases: ["Warm", "Warming"] },
  { label: "Starting", phases: ARRIVING },
  { label: "Ready", phases: ["Ready"] },
  { label: "Draining", phases: ["Draining"] },
  { label: "Failed", phases: ["Failed"] },
];

function Total({ label, tone, value }: { label: string; tone?: string; value: number | undefined }): VNode {
  return (
    <div data-phase={tone} class={value ? undefined : "none"}>
      <dt>{label}</dt>
      <dd>{value === undefined ? "?" : figure(value)}</dd>
    </div>
  );
}

function TotalCost({ groups }: { groups: GroupReport[] }): VNode | null {
  const total = totalCostOf(groups);
  if (!total) return null;
  const { hourlyCost, unrequestedPercent, ownPrices, unpriced } = total;
  return (
    <>
      <div class="money">
        <dt>
          Cost {describeBasis(ownPrices)}
          {unpriced > 0 && `, without ${count(unpriced, "unpriced group")}`}
        </dt>
        <dd>
          {dollars(hourlyCost)}/h <small>{dollars(Math.round(hourlyCost * HOURS_A_MONTH))} a month</small>
        </dd>
      </div>
      {unrequestedPercent !== undefined && (
        <div title="The share of the cost that pays for CPU and memory that no pod requests">
          <dt>Unrequested</dt>
          <dd>{unrequestedPercent}%</dd>
        </div>
      )}
    </>
  );
}

/** Of the whole cluster, whatever the filter. Doubles as the key to the colours. */
export function Totals({ report }: { report: Report }): VNode {
  const machines = everyMachine(report);
  return (
    <dl class="card totals">
      <Total label="Groups" value={isUnread(report, "nodegroups") ? undefined : report.groups.length} />
      {TOTALS.map(({ label, phases }) => (
        <Total
          key={label}
          label={label}
          tone={phases[0]}
          value={machines.filter(({ phase }) => phases.includes(phase)).length}
        />
      ))}
      <Total label="Pending pods" tone="Pending" value={countPending(report)} />
      <TotalCost groups={report.groups} />
    </dl>
  );
}
