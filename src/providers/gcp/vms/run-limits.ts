// Compute Engine ends a VM at its run limit with no notice, so each is replaced beforehand.

import { MINUTE, SECOND } from "../../../runtime/time.ts";
import type { InstanceTemplate, Vm } from "../client/resources.ts";

export interface Expiry {
  replaceAt: number;
  endsAt: number;
}

/** For a launch and a drain. */
const LEAD_MS = 10 * MINUTE;
/** VMs are replaced one at a time, so those that would end together start this far apart. */
const STAGGER_MS = 5 * MINUTE;

const halfway = (from: number, to: number): number => Math.round((from + to) / 2);

/** A `terminationTime` is the same for every VM. From this time on, a new one would gain nothing. */
export function lastLaunchAt(template: InstanceTemplate | undefined): number {
  const endsAt = Date.parse(template?.properties.scheduling?.terminationTime ?? "");
  if (!template || !endsAt) return Infinity;
  return Math.max(
    endsAt - LEAD_MS,
    Math.min(halfway(Date.parse(template.creationTimestamp), endsAt), endsAt),
  );
}

function lifeOf(vm: Vm): { startedAt: number; endsAt: number } {
  const { terminationTime = "", maxRunDuration } = vm.scheduling ?? {};
  const startedAt = Date.parse(vm.lastStartTimestamp ?? vm.creationTimestamp);
  return {
    startedAt,
    endsAt: Date.parse(terminationTime) || startedAt + Number(maxRunDuration?.seconds) * SECOND,
  };
}

/** By name, for the VMs that have a limit. Each serves at least half its time, to avoid a replacement loop. */
export function expiriesOf(vms: Iterable<Vm>, template: InstanceTemplate | undefined): Map<string, Expiry> {
  const lastFirst = [...vms]
    .filter(({ status }) => status === "RUNNING")
    .map((vm) => ({ name: vm.name, ...lifeOf(vm) }))
    .filter(({ endsAt }) => Number.isFinite(endsAt))
    .sort((a, b) => b.endsAt - a.endsAt || a.name.localeCompare(b.name));
  const successorsEndAt = Date.parse(template?.properties.scheduling?.terminationTime ?? "");
  const expiries = new Map<string, Expiry>();
  let latest = Infinity;
  for (const { name, startedAt, endsAt } of lastFirst) {
    latest = Math.min(endsAt - LEAD_MS, latest - STAGGER_MS);
    const replaceAt =
      successorsEndAt <= endsAt
        ? Math.max(lastLaunchAt(template), endsAt - LEAD_MS)
        : Math.max(latest, halfway(startedAt, endsAt));
    expiries.set(name, { replaceAt, endsAt });
  }
  return expiries;
}
