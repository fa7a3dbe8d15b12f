// Version 1 of the ledger kept a removal's state in one step and several flags.

import { LEDGER_VERSION, type Removal, type RemovalState } from "./ledger.ts";
import type { NodeGroup } from "./node-group.ts";

interface RemovalV1 extends Pick<Removal, "id" | "reason" | "why" | "since" | "sentAt" | "workloads"> {
  step: "draining" | "drained" | "sent";
  extra: boolean;
  parking?: boolean;
  left?: boolean;
  unsure?: boolean;
  launchFirst?: boolean;
}

function stateOf({ step, parking, left, unsure, launchFirst }: RemovalV1): RemovalState {
  if (left) return "Gone";
  if (step === "sent") return parking ? "Parking" : "Terminating";
  if (unsure) return "Unconfirmed";
  if (step === "drained") return "Drained";
  return launchFirst ? "Launching" : "Draining";
}

function migrateRemoval(old: RemovalV1): Removal {
  const { step, extra, parking, left, unsure, launchFirst, ...kept } = old;
  const lowersTarget = ["Unneeded", "Autoscaler"].includes(old.reason) || undefined;
  const reusable = lowersTarget || old.reason === "Surplus" || undefined;
  return { ...kept, state: stateOf(old), surge: extra, lowersTarget, reusable };
}

/** Every NodeGroup that is read goes through this. It is stored in the new form at its next write. */
export function withCurrentLedger(group: NodeGroup): NodeGroup {
  const { ledger } = group.status ?? {};
  if (ledger?.version !== 1) return group;
  const removals = ledger.removals as unknown as RemovalV1[];
  const call = ledger.aws?.call;
  const retry = removals.some(({ id, unsure }) => unsure && call?.ids.includes(id)) || undefined;
  const aws = ledger.aws && { ...ledger.aws, call: call && { ...call, retry } };
  const current = { ...ledger, version: LEDGER_VERSION, removals: removals.map(migrateRemoval), aws };
  return { ...group, status: { ...group.status, ledger: current } };
}
