import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { ARRIVING, type Phase } from "../../api/node-group.ts";
import type { MachineReport } from "../../report/model.ts";
import { figure } from "../../runtime/words.ts";
import { go } from "./address.ts";
import { moveFocus } from "./arrow-keys.ts";
import { useGlide } from "./glide.ts";
import { Cell, nameOf, Tile } from "./machine.tsx";

interface Lane {
  name: string;
  title: string;
  phases: readonly Phase[];
}

/** A machine's life runs from left to right. */
const LANES: Lane[] = [
  { name: "pool", title: "Warm pool", phases: ["Warm", "Warming"] },
  { name: "starting", title: "Starting", phases: ARRIVING },
  { name: "ready", title: "Ready", phases: ["Ready"] },
  { name: "leaving", title: "Leaving", phases: ["Draining", "Failed", "Gone"] },
];

export const laneOf = ({ phase }: MachineReport): Lane | undefined =>
  LANES.find(({ phases }) => phases.includes(phase));

/** With more machines than these, a group draws them as cells, and then as smaller ones. */
const MAX_TILES = 24;
const MAX_LARGE_CELLS = 500;

interface Props {
  all: MachineReport[];
  /** Those that the filter keeps. */
  shown: MachineReport[];
  hasWarmPool: boolean;
  roleOf?(machine: MachineReport): string | undefined;
}

function sizeFor({ length }: MachineReport[]): "tiles" | "cells" | "dots" {
  if (length <= MAX_TILES) return "tiles";
  return length <= MAX_LARGE_CELLS ? "cells" : "dots";
}

export function Lanes({ all, shown, hasWarmPool, roleOf }: Props): VNode {
  const element = useRef<HTMLDivElement>(null);
  const size = sizeFor(shown);
  const Machine = size === "tiles" ? Tile : Cell;
  useGlide(element, ".tile");
  const openClicked = ({ target }: MouseEvent): void => {
    const id = (target as Element).closest("button")?.dataset.id;
    if (id) go({ machine: id });
  };
  return (
    <div
      ref={element}
      class={`lanes ${size}`}
      role="toolbar"
      aria-label="Machines"
      onKeyDown={moveFocus}
      onClick={openClicked}
    >
      {LANES.map(({ name, title, phases }) => {
        const isOwn = ({ phase }: MachineReport): boolean => phases.includes(phase);
        const [own, total] = [shown.filter(isOwn), all.filter(isOwn).length];
        return (
          <div key={name} class={`lane ${name} ${own.length === 0 ? "vacant" : ""}`}>
            <h3>
              {name === "pool" && !hasWarmPool ? "No warm pool" : title}
              {total > 0 && (
                <b>
                  {own.length < total && `${figure(own.length)} of `}
                  {figure(total)}
                </b>
              )}
              {name === "ready" && size !== "tiles" && own.some(({ outdated }) => outdated) && (
                <span class="key">round: outdated</span>
              )}
            </h3>
            <div class="machines">
              {own.map((machine, index) => (
                <Machine
                  key={nameOf(machine)}
                  machine={machine}
                  part={roleOf?.(machine)}
                  tabIndex={index === 0 ? 0 : -1}
                />
              ))}
            </div>
          </div>
        );
      })}
    </div>
  );
}
