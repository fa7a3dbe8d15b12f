import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { describeBasis, describeCost } from "../../report/cost.ts";
import type { MachineReport, NodeExplanation } from "../../report/model.ts";
import { Age } from "./clock.tsx";
import { DrainProgress } from "./drains.tsx";
import { ShortList } from "./panel.tsx";
import { usePolled } from "./polling.ts";
import { type SandboxButton, SandboxButtons } from "./sandbox.tsx";

const INTERRUPTIONS = {
  aws: { spot: "Spot notice", rebalance: "Rebalance", maintenance: "Maintenance" },
  gcp: { preempt: "Preempt", maintenance: "Maintenance" },
};

function interruptionsOf({ id, node }: MachineReport): SandboxButton[] {
  const kinds = Object.entries(INTERRUPTIONS[id.startsWith("i-") ? "aws" : "gcp"]);
  return kinds.map(([kind, label]) => ({ label, action: "interrupt", body: { node, kind } }));
}

const meter = (percent: number | undefined): ComponentChildren =>
  percent !== undefined && (
    <span class="meter">
      <span class="bar" style={{ "--fill": `${Math.min(percent, 100)}%` }} />
      {percent}%
    </span>
  );

function Facts({ explanation: { machine, group, cost } }: { explanation: NodeExplanation }): VNode {
  const facts: Record<string, ComponentChildren> = {
    Group: group,
    Instance: <code>{machine.id}</code>,
    Type: machine.instanceType,
    Lifecycle: machine.lifecycle,
    Zone: machine.zone,
    Cost: machine.hourlyCost && `${describeCost(machine)}, ${describeBasis(cost?.ownPrices)}`,
    "Cloud state": machine.cloudState,
    Age: machine.since && <Age of={machine.since} />,
    "CPU requested": meter(machine.cpuPercent),
    "Memory requested": meter(machine.memoryPercent),
  };
  return (
    <dl class="facts">
      {Object.entries(facts).flatMap(([term, value]) =>
        value ? [<dt key={term}>{term}</dt>, <dd key={`${term} value`}>{value}</dd>] : [],
      )}
    </dl>
  );
}

function Explained({ explanation, sandbox }: { explanation: NodeExplanation; sandbox: boolean }): VNode {
  const { summary, machine, drain, pods = [] } = explanation;
  return (
    <>
      <p class="summary">{summary}</p>
      <Facts explanation={explanation} />
      {pods.length > 0 && <h3>Pods</h3>}
      {drain ? (
        <DrainProgress drain={drain} />
      ) : (
        <ShortList items={pods} first={15} class="pairs">
          {(name) => (
            <li key={name}>
              <code>{name}</code>
            </li>
          )}
        </ShortList>
      )}
      {sandbox && machine.node && (
        <>
          <h3>Interrupt it, in the sandbox</h3>
          <SandboxButtons buttons={interruptionsOf(machine)} />
        </>
      )}
    </>
  );
}

/** `nodetide explain node`, in a drawer. */
export function Details({ name, sandbox, close }: { name: string; sandbox: boolean; close(): void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const { value, missing } = usePolled<NodeExplanation>(`api/machine?${new URLSearchParams({ name })}`);
  const phase = missing ? "Gone" : value?.machine.phase;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} class="details" data-phase={phase} aria-label={name} closedby="any" onClose={close}>
      <header>
        <h2>{value?.name ?? name}</h2>
        {phase && <span class="badge phase">{phase}</span>}
        <button type="button" class="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
      </header>
      {missing && <p class="summary">This machine is gone.</p>}
      {value && !missing && <Explained explanation={value} sandbox={sandbox} />}
    </dialog>
  );
}
