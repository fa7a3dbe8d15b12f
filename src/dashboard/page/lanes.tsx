import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { ARRIVING, type Phase } from "../../api/node-group.ts";
import type { MachineReport } from "../../report/model.ts";
import { figure } from "../../runtime/words.ts";
import { moveFocus } from "./arrow-keys.ts";
import { useGlide } from "./glide.ts";
import { Cell, nameOf, Tile } from "./machine.tsx";

/** A machine's life runs from left to right. */
const LANES: { name: string; title: string; phases: readonly Phase[] }[] = [
  { name: "pool", title: "Warm pool", phases: ["Warm", "Warming"] },
  { name: "starting", title: "Starting", phases: ARRIVING },
  { name: "ready", title: "Ready", phases: ["Ready"] },
  { name: "leaving", title: "Leaving", phases: ["Draining", "Failed", "Gone"] },
];

/** With more machines than these, a group draws them as cells, and then as smaller ones. */
const MAX_TILES = 24;
const MAX_LARGE_CELLS = 500;

interface Props {
  machines: MachineReport[];
  hasWarmPool: boolean;
  open(name: string): void;
}

function sizeFor({ length }: MachineReport[]): "tiles" | "cells" | "dots" {
  if (length <= MAX_TILES) return "tiles";
  return length <= MAX_LARGE_CELLS ? "cells" : "dots";
}

export function Lanes({ machines, hasWarmPool, open }: Props): VNode {
  const element = useRef<HTMLDivElement>(null);
  const size = sizeFor(machines);
  const Machine = size === "tiles" ? Tile : Cell;
  useGlide(element, ".tile");
  const openClicked = ({ target }: MouseEvent): void => {
    const id = (target as Element).closest("button")?.dataset.id;
    const machine = machines.find((one) => one.id === id);
    if (machine) open(nameOf(machine));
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
        const own = machines.filter(({ phase }) => phases.includes(phase));
        return (
          <div key={name} class={`lane ${name} ${own.length === 0 ? "vacant" : ""}`}>
            <h3>
              {name === "pool" && !hasWarmPool ? "No warm pool" : title}
              {own.length > 0 && <b>{figure(own.length)}</b>}
            </h3>
            <div class="machines">
              {own.map((machine, index) => (
                <Machine key={nameOf(machine)} machine={machine} tabIndex={index === 0 ? 0 : -1} />
              ))}
            </div>
          </div>
        );
      })}
    </div>
  );
}
