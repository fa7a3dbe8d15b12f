import type { VNode } from "preact";
import { describeBasis, describeCost } from "../../report/cost.ts";
import type { GroupReport, MachineReport } from "../../report/model.ts";
import { describeSize } from "../../report/words.ts";
import { Lanes } from "./lanes.tsx";
import { Panel } from "./panel.tsx";
import { Renewal } from "./renewal.tsx";

type Open = (name: string) => void;

export function Group({ group, open }: { group: GroupReport; open: Open }): VNode {
  const aside = (
    <>
      <span class="badge">{group.cloud.toUpperCase()}</span>
      {group.paused && <span class="badge warning">paused</span>}
      {group.conditions.some(({ type, ok }) => type === "Ready" && !ok) && (
        <span class="badge error">not ready</span>
      )}
      <span class="muted">{describeSize(group)}</span>
      {Boolean(group.hourlyCost) && (
        <span class="badge" title={describeBasis(group.ownPrices)}>
          {describeCost(group)}
        </span>
      )}
      <span class="tags">
        {Object.entries(group.tags).map(([key, value]) => (
          <code key={key} title={`${key}=${value}`}>
            {key}={value}
          </code>
        ))}
      </span>
    </>
  );
  return (
    <Panel title={group.name} aside={aside}>
      <Renewal group={group} open={open} />
      <Lanes machines={group.machines} hasWarmPool={group.hasWarmPool} open={open} />
    </Panel>
  );
}

export function Ungrouped({ machines, open }: { machines: MachineReport[]; open: Open }): VNode {
  return (
    <Panel title="Nodes in no group" aside={<span class="muted">not sized by nodetide</span>}>
      <Lanes machines={machines} hasWarmPool={false} open={open} />
    </Panel>
  );
}
