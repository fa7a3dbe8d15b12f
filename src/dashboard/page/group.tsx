import type { VNode } from "preact";
import { describeBasis, describeCost } from "../../report/cost.ts";
import type { GroupReport, MachineReport } from "../../report/model.ts";
import { describeSize, faultOf, isUnknown } from "../../report/words.ts";
import { dollars } from "../../runtime/words.ts";
import type { Filter } from "./filter.ts";
import { Lanes, laneOf } from "./lanes.tsx";
import { machineTexts } from "./machine.tsx";
import { Hidden, Panel } from "./panel.tsx";
import { Renewal, renewalTexts, rolesOf } from "./renewal.tsx";

const UNGROUPED = "Nodes in no group";

const tagsOf = ({ tags }: GroupReport): string[] => Object.entries(tags).map((pair) => pair.join("="));

/** These also stand for each of its machines. */
const namesOf = (group: GroupReport): (string | undefined)[] => [
  group.name,
  group.cloud,
  group.cloudGroup,
  ...tagsOf(group),
];

export function groupTexts(group: GroupReport): (string | false | undefined)[] {
  const fault = faultOf(group);
  return [
    ...namesOf(group),
    group.paused && "paused",
    fault && `not ready: ${fault.reason} ${fault.message}`,
    describeSize(group),
    describeCost(group),
    ...renewalTexts(group),
  ];
}

export function machinesKept(group: GroupReport, { active, keeps }: Filter): MachineReport[] {
  if (!active) return group.machines;
  const [names, roleOf] = [namesOf(group), rolesOf(group)];
  return group.machines.filter((one) =>
    keeps([...names, laneOf(one)?.title, roleOf(one), ...machineTexts(one)], one.node),
  );
}

export const ungroupedKept = (machines: MachineReport[], { active, keeps }: Filter): MachineReport[] =>
  machines.filter((one) => !active || keeps([UNGROUPED, laneOf(one)?.title, ...machineTexts(one)], one.node));

function Cost({ group }: { group: GroupReport }): VNode | null {
  const { hourlyCost, unrequestedPercent, ownPrices } = group;
  if (!hourlyCost) return null;
  return (
    <span class="cost end" title={describeBasis(ownPrices)}>
      <b>{dollars(hourlyCost)}/h</b> at list prices
      {unrequestedPercent !== undefined && `, ${unrequestedPercent}% unrequested`}
    </span>
  );
}

function whyEmpty(group: GroupReport): string {
  return isUnknown(group) ? "its machines are not known" : "no machines";
}

export function Group({ group, shown }: { group: GroupReport; shown: MachineReport[] }): VNode {
  const { name, machines, hasWarmPool } = group;
  const fault = faultOf(group);
  const broken = fault !== undefined && fault.reason !== "Starting";
  const aside = (
    <>
      <span class="badge">{group.cloud.toUpperCase()}</span>
      {group.paused && <span class="badge warning">paused</span>}
      {fault && fault.reason !== "Halted" && (
        <span class={broken ? "badge error" : "badge warning"} title={fault.message}>
          not ready: {fault.reason}
        </span>
      )}
      <span class="muted">
        {describeSize(group)}
        {machines.length === 0 && `; ${whyEmpty(group)}`}
      </span>
      <Hidden count={machines.length - shown.length} />
      <code class="tags" title={tagsOf(group).join("\n")}>
        {tagsOf(group).join("  ")}
      </code>
      <Cost group={group} />
    </>
  );
  return (
    <Panel title={name} aside={aside} class={broken ? "faulty" : ""}>
      <Renewal group={group} />
      {shown.length > 0 && (
        <Lanes all={machines} shown={shown} hasWarmPool={hasWarmPool} roleOf={rolesOf(group)} />
      )}
    </Panel>
  );
}

export function Ungrouped({ machines, shown }: { machines: MachineReport[]; shown: MachineReport[] }): VNode {
  const aside = (
    <>
      <span class="muted">not sized by nodetide</span>
      <Hidden count={machines.length - shown.length} />
    </>
  );
  return (
    <Panel title={UNGROUPED} aside={aside}>
      <Lanes all={machines} shown={shown} hasWarmPool={false} />
    </Panel>
  );
}
