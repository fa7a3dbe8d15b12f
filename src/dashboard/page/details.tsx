import type { ComponentChildren, RefObject, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { describeBasis, describeCost } from "../../report/cost.ts";
import type { MachineReport, NodeExplanation, Report, TimelineEntry } from "../../report/model.ts";
import type { View } from "../protocol.ts";
import { go } from "./address.ts";
import { Age, FrozenAt } from "./clock.tsx";
import { DrainProgress } from "./drains.tsx";
import { markFocus } from "./focus.ts";
import { GroupLink } from "./links.tsx";
import { everyMachine, nameOf } from "./machine.tsx";
import { Name, Prose, shortName } from "./names.tsx";
import { ShortList } from "./panel.tsx";
import { usePolled } from "./polling.ts";
import { type SandboxButton, SandboxButtons } from "./sandbox.tsx";
import { type Stale, StaleBanner, useHeld } from "./staleness.tsx";
import { Entries } from "./timeline.tsx";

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

/** All but the first two come only from the controller's explanation. */
type Known = Pick<NodeExplanation, "machine" | "group"> & Partial<NodeExplanation>;

function Facts({ known: { machine, group, cost } }: { known: Known }): VNode {
  const facts: Record<string, ComponentChildren> = {
    Group: group && <GroupLink name={group} />,
    Node: machine.node && <code>{machine.node}</code>,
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

function Explained({ known, sandbox }: { known: Known; sandbox: boolean }): VNode {
  const { summary, machine, drain, pods = [] } = known;
  return (
    <>
      {summary && (
        <p class="summary">
          <Prose text={summary} />
        </p>
      )}
      <Facts known={known} />
      {(drain || pods.length > 0) && <h3>{drain ? "Drain" : "Pods"}</h3>}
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

const wordsIn = ({ subject, message }: TimelineEntry): string[] => [
  subject,
  ...message.split(/\.?(?:[\s(),:;]|$)/),
];

/** A parked machine has no Node, so only the news of that Node's deletion ties the two. */
function machineCalled(report: Report, name: string): MachineReport | undefined {
  const machines = everyMachine(report);
  const isName = (word = ""): boolean => word === name || shortName(word) === name;
  const deletion = report.timeline.find((one) => one.reason === "NodeDeleted" && wordsIn(one).some(isName));
  const named = deletion ? wordsIn(deletion) : [];
  return (
    machines.find(({ id, node }) => id === name || isName(node)) ??
    machines.find(({ id }) => named.includes(id))
  );
}

function findIn(report: Report, name: string): Known | undefined {
  const machine = machineCalled(report, name);
  return (
    machine && {
      machine,
      group: report.groups.find(({ machines }) => machines.includes(machine))?.name,
      drain: report.drains.find(({ id }) => id === machine.id),
    }
  );
}

function historyOf({ timeline }: Report, names: (string | undefined)[]): TimelineEntry[] {
  return timeline.filter((entry) => wordsIn(entry).some((word) => names.includes(word)));
}

/** Opens the dialog, and gives the focus back once it is gone. */
function useDialog(machineId: string): RefObject<HTMLDialogElement | null> {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useRef(machineId);
  id.current = machineId;
  useLayoutEffect(() => {
    const returnFocus = markFocus();
    dialog.current?.showModal();
    return () => queueMicrotask(() => returnFocus(id.current));
  }, []);
  return dialog;
}

interface Props {
  name: string;
  view: View;
  stale: Stale | undefined;
}

interface Followed {
  id: string;
  /** The last that it was seen to have. */
  node: string | undefined;
  known: Known | undefined;
  /** Why nothing is known of it. */
  absence: string | undefined;
  stale: Stale | undefined;
}

/** A machine outlives its Node when it is parked, so it is followed by its id. */
function useMachine({ name, view: { report }, stale: pageStale }: Props): Followed {
  const seenId = useHeld(findIn(report, name)?.machine.id, true);
  const id = seenId ?? name;
  const listed = findIn(report, id);
  const node = useHeld(listed?.machine.node, !listed?.machine.node);
  const { value, missing, silent } = usePolled<NodeExplanation>(
    `api/machine?${new URLSearchParams({ name: id })}`,
  );
  const stale: Stale | undefined = pageStale ?? (silent ? { cause: "controller", at: value?.at } : undefined);
  const explained = useHeld(value, stale !== undefined);
  if (!missing || listed) return { id, node, stale, known: explained ?? listed, absence: undefined };
  const absence = seenId
    ? "This machine is gone."
    : "This cluster has no such machine. It may be gone, or be in a warm pool under its instance id.";
  return { id, node, stale, known: undefined, absence };
}

/** `nodetide explain node`, in a drawer. */
export function Details(props: Props): VNode {
  const { name, view } = props;
  const { id, node, known, absence, stale } = useMachine(props);
  const phase = absence ? "Gone" : known?.machine.phase;
  const history = historyOf(view.report, [id, node]);
  const dialog = useDialog(id);
  const close = (): void => go({ machine: "" });
  return (
    <dialog ref={dialog} class="details" aria-label={node ?? name} closedby="any" onClose={close}>
      <div class="pinned">
        <header>
          <h2>
            <Name of={shortName(nameOf(known?.machine ?? { id, node }))} />
          </h2>
          {phase && (
            <span class={stale ? "badge" : "badge phase"} data-phase={phase}>
              {phase}
            </span>
          )}
          <button type="button" class="button" onClick={close}>
            Close
          </button>
        </header>
        {stale && <StaleBanner stale={stale} />}
      </div>
      <FrozenAt.Provider value={stale?.at}>
        <div class={stale ? "body frozen" : "body"} data-phase={phase} tabIndex={-1}>
          {absence && <p class="summary">{absence}</p>}
          {known && <Explained known={known} sandbox={view.sandbox} />}
          {history.length > 0 && <h3>History</h3>}
          <Entries entries={history} first={5} />
        </div>
      </FrozenAt.Provider>
    </dialog>
  );
}
