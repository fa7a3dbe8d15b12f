import { randomUUID } from "node:crypto";
import type { GcpCall } from "../../../api/gcp-ledger.ts";
import { type ClusterAccess, confirmDrained } from "../../../cluster/stop-check.ts";
import { changeRemovals } from "../../../ledger/ledger.ts";
import { SECOND } from "../../../runtime/time.ts";
import { ledgerOf } from "../../provider.ts";
import type { Compute } from "../client/compute.ts";
import { isOff } from "../client/resources.ts";
import { isUnanswered } from "./operations.ts";
import type { GcpGroup, GcpPlan, GcpState } from "./reading.ts";
import { answerOf, sendAll } from "./send.ts";

const RETRY_MS = 15 * SECOND;

async function recordDeletions(state: GcpState, cluster: ClusterAccess): Promise<GcpPlan> {
  const { cloud, machines, now } = state;
  const ledger = ledgerOf(state);
  const known = ledger.gcp?.deletions ?? [];
  const isDue = (id: string): boolean =>
    cloud.vms.has(id) && !known.some(({ name, at }) => name === id && now - at < RETRY_MS);
  const cleared = (await confirmDrained(cluster, machines)).filter(({ id }) => isDue(id));
  if (cleared.length === 0) return {};

  const ids = cleared.map(({ id }) => id);
  const deletions = [
    ...known.filter(({ name }) => !ids.includes(name)),
    ...cleared.map(({ id, zone }) => ({ name: id, zone, requestId: randomUUID(), at: now })),
  ];
  const sent = changeRemovals(ledger, ids, { state: "Terminating", sentAt: now });
  return { status: { ledger: { ...sent, gcp: { ...ledger.gcp, deletions } } } };
}

async function deleteIfOurs(
  { spec, ownership, vms }: GcpGroup,
  call: GcpCall,
  compute: Compute,
  signal: AbortSignal,
): Promise<Partial<GcpCall>> {
  const ref = { project: spec.project, zone: call.zone, name: call.name };
  try {
    // A delete goes by name alone, so the labels are read once more, past any lag in the listing.
    const vm = await compute.getVm(ref, signal);
    if (!vm || !ownership.owns(vm)) return {};
    // A stopped VM needs no drain, and someone may have started it since it was listed.
    const listed = vms.get(call.name);
    if (listed && isOff(listed) && !isOff(vm))
      return { failure: { reason: "Refused", why: "It has been started again." } };
    return { operation: (await compute.deleteVm(ref, call.requestId, signal))?.name };
  } catch (error) {
    return answerOf(error);
  }
}

/** Records the VMs that are clear to go, and only then deletes them. */
export async function planDeletions(
  state: GcpState,
  cluster: ClusterAccess,
  compute: Compute,
): Promise<GcpPlan> {
  const { cloud } = state;
  const send = (current: GcpState): Promise<GcpPlan> => {
    const { deletions = [] } = ledgerOf(current).gcp ?? {};
    const unanswered = deletions.filter((call) => isUnanswered(call) && cloud.vms.has(call.name));
    return sendAll("deletions", unanswered, (call) => deleteIfOurs(cloud, call, compute, cluster.signal));
  };
  return { ...(await recordDeletions(state, cluster)), calls: [send] };
}
