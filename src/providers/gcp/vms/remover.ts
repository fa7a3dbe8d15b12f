import { randomUUID } from "node:crypto";
import type { GcpCall } from "../../../api/gcp-ledger.ts";
import { changeRemovals } from "../../../ledger/ledger.ts";
import type { Compute } from "../client/compute.ts";
import { isOff } from "../client/resources.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";
import { isUnanswered } from "./calls.ts";
import type { GcpGroup } from "./reading.ts";
import { answerOf, sendAll } from "./sending.ts";

const RETRY_MS = 15 * SECOND;

async function recordDeletions(pass: Pass<GcpGroup>): Promise<void> {
  const known = pass.ledger.gcp?.deletions ?? [];
  const { now } = pass;
  const isDue = (id: string): boolean =>
    pass.cloud.vms.has(id) && !known.some(({ name, at }) => name === id && now - at < RETRY_MS);
  const cleared = (await pass.clearToGo()).filter(({ id }) => isDue(id));
  if (cleared.length === 0) return;

  const { ledger } = pass;
  const ids = cleared.map(({ id }) => id);
  const deletions = [
    ...known.filter(({ name }) => !ids.includes(name)),
    ...cleared.map(({ id, zone }) => ({ name: id, zone, requestId: randomUUID(), at: now })),
  ];
  const sent = changeRemovals(ledger, ids, { step: "sent", sentAt: now });
  await pass.save({ ledger: { ...sent, gcp: { ...ledger.gcp, deletions } } });
}

async function deleteIfOurs(
  pass: Pass<GcpGroup>,
  call: GcpCall,
  compute: Compute,
): Promise<Partial<GcpCall>> {
  const { spec, ownership, vms } = pass.cloud;
  const { signal } = pass.term;
  const ref = { project: spec.project, zone: call.zone, name: call.name };
  try {
    // A delete goes by name alone, so the labels are read once more, past any lag in the listing.
    const vm = await compute.getVm(ref, signal);
    if (!vm || !ownership.covers(vm)) return {};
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
export async function remove(pass: Pass<GcpGroup>, compute: Compute): Promise<void> {
  await recordDeletions(pass);
  const unanswered =
    pass.ledger.gcp?.deletions?.filter((call) => isUnanswered(call) && pass.cloud.vms.has(call.name)) ?? [];
  await sendAll(pass, "deletions", unanswered, (call) => deleteIfOurs(pass, call, compute));
}
