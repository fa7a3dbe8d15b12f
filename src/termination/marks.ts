// What a termination writes on a Node, as pure functions from the Node to a patch. Each patch replaces the
// list of taints, so it must be sent with the resourceVersion that it was made from.
import { ANNOTATIONS, TAINTS } from "../api/marks.ts";
import type { Node, Taint } from "../api/objects.ts";
import {
  mayBeSameMachine,
  noticesOn,
  OWNERS,
  type Owner,
  type RecordedNotice,
  recordOf,
  type TerminationRecord,
} from "../api/termination.ts";
import type { Patch } from "../kube/client.ts";
import { EXCLUDE_FROM_LOAD_BALANCERS, HANDLER, HANDLER_NAMES } from "./handler-names.ts";
import type { Notice } from "./notice.ts";
import type { Policy } from "./policy.ts";

export interface Marks {
  taints: Taint[];
  labels: Record<string, string>;
}

type Records = Record<Owner, TerminationRecord | undefined>;

const recordsOf = (node: Node): Records => ({
  agent: recordOf(node, "agent"),
  controller: recordOf(node, "controller"),
});

const keysIn = (notices: RecordedNotice[], kind: keyof Marks): Set<string> =>
  new Set(notices.flatMap((notice) => notice[kind] ?? []));

export function recordedNotice(node: Node, owner: Owner, eventId: string): RecordedNotice | undefined {
  return recordOf(node, owner)?.notices.find((notice) => notice.eventId === eventId);
}

/** A taint's value must be a valid label value. */
const taintValue = (text: string): string =>
  text
    .replace(/[^\w.-]/g, "-")
    .slice(0, 63)
    .replace(/^[_.-]+|[_.-]+$/g, "");

export function marksFor({ reason, eventId, action }: Notice, policy: Policy): Marks {
  const taints: Taint[] = [{ key: TAINTS.retiring, value: reason, effect: "NoSchedule" }];
  const key = HANDLER_NAMES[reason].taint;
  const effect = policy.handlerTaintEffect;
  if (key && effect) taints.push({ key, value: taintValue(eventId), effect });
  const excluded = policy.excludeFromLoadBalancers && action === "drain";
  return { taints, labels: excluded ? { [EXCLUDE_FROM_LOAD_BALANCERS]: HANDLER } : {} };
}

/** Writes `next`, adds `marks`, and removes what no notice lists any more. Undefined if nothing changes. */
function patchTo(node: Node, next: Records, marks?: Marks): Patch | undefined {
  const before = recordsOf(node);
  const remaining = OWNERS.flatMap((owner) => next[owner]?.notices ?? []);
  const released = (kind: keyof Marks): string[] =>
    [...keysIn(noticesOn(node), kind)].filter((key) => !keysIn(remaining, kind).has(key));

  const annotations = OWNERS.filter(
    (owner) => JSON.stringify(next[owner]) !== JSON.stringify(before[owner]),
  ).map((owner) => [ANNOTATIONS[`${owner}Record`], next[owner] ? JSON.stringify(next[owner]) : null]);
  const labels = [
    ...released("labels").map((key) => [key, null]),
    ...Object.entries(marks?.labels ?? {}).filter(([key]) => node.metadata.labels?.[key] === undefined),
  ];

  const spec: Record<string, unknown> = {};
  const present = node.spec?.taints ?? [];
  const removed = [...released("taints"), ...(remaining.length === 0 ? [TAINTS.retiring] : [])];
  const kept = present.filter(({ key }) => !removed.includes(key));
  const added = marks?.taints.filter(({ key }) => !kept.some((taint) => taint.key === key)) ?? [];
  if (kept.length < present.length || added.length > 0) spec.taints = [...kept, ...added];
  if (marks && !node.spec?.unschedulable) spec.unschedulable = true;
  if (remaining.length === 0 && OWNERS.some((owner) => before[owner]?.cordoned)) spec.unschedulable = null;

  if (annotations.length + labels.length + Object.keys(spec).length === 0) return undefined;
  const metadata = { annotations: Object.fromEntries(annotations), labels: Object.fromEntries(labels) };
  return { metadata, spec };
}

/** Records the notice, cordons, and adds its marks. A mark that someone else set stays theirs. */
export function addNotice(
  node: Node,
  { owner, instanceId }: { owner: Owner; instanceId: string },
  notice: RecordedNotice,
  marks: Marks,
): Patch | undefined {
  const records = recordsOf(node);
  const earlier = records[owner];
  const { notices = [], instanceId: knownId = "" } =
    earlier && mayBeSameMachine(earlier.instanceId, instanceId) ? earlier : {};
  const known = notices.find(({ eventId }) => eventId === notice.eventId);
  const own = (kind: keyof Marks, wanted: string[], present: string[]): string[] => {
    const ours = wanted.filter((key) => !present.includes(key) || keysIn(noticesOn(node), kind).has(key));
    return [...new Set([...(known?.[kind] ?? []), ...ours])];
  };
  const keysOf = (taints: Taint[] = []): string[] => taints.map(({ key }) => key);
  const entry: RecordedNotice = {
    ...known,
    ...notice,
    since: known?.since ?? notice.since,
    // Its source may have amended it since.
    origin: known?.origin ?? notice.origin,
    taints: own("taints", keysOf(marks.taints), keysOf(node.spec?.taints)),
    labels: own("labels", Object.keys(marks.labels), Object.keys(node.metadata.labels ?? {})),
  };
  const record: TerminationRecord = {
    v: 1,
    instanceId: instanceId || knownId,
    // Both records say so, because either may be the last to go.
    cordoned: !node.spec?.unschedulable || OWNERS.some((each) => records[each]?.cordoned),
    notices: known ? notices.with(notices.indexOf(known), entry) : [...notices, entry],
  };
  return patchTo(node, { ...records, [owner]: record }, marks);
}

/** Gives the agent's record the instance id that was not known when it was written. */
export function addInstanceId(node: Node, instanceId: string): Patch | undefined {
  const records = recordsOf(node);
  const { agent } = records;
  return agent?.instanceId === ""
    ? patchTo(node, { ...records, agent: { ...agent, instanceId } })
    : undefined;
}

/** Changes a recorded notice; null removes it. */
export function amendNotice(
  node: Node,
  owner: Owner,
  eventId: string,
  change: Partial<RecordedNotice> | null,
): Patch | undefined {
  const records = recordsOf(node);
  const record = records[owner];
  if (!record || !recordedNotice(node, owner, eventId)) return undefined;
  const notices = record.notices.flatMap((notice) => {
    if (notice.eventId !== eventId) return [notice];
    return change ? [{ ...notice, ...change }] : [];
  });
  return patchTo(node, { ...records, [owner]: notices.length > 0 ? { ...record, notices } : undefined });
}

/** Takes off these owners' records, with the taints, labels and cordon that they set and no others. */
export function removeMarks(node: Node, owners: readonly Owner[] = OWNERS): Patch | undefined {
  const records = recordsOf(node);
  for (const owner of owners) records[owner] = undefined;
  return patchTo(node, records);
}

/** Our own scale-down comes back from the cloud as a lifecycle state. */
const kindOf = ({ reason, action }: RecordedNotice): string =>
  `${reason === "ScaleDown" ? "Lifecycle" : reason} ${action}`;

/** Whether the webhook was sent for this event. Each source has its own id for the same event. */
export function isNotified(node: Node, owner: Owner, notice: RecordedNotice): boolean {
  const isOtherMaintenance = ({ eventId }: RecordedNotice): boolean =>
    notice.reason === "Maintenance" && eventId !== notice.eventId && !!recordedNotice(node, owner, eventId);
  // After the message about a drain, the machine's stop needs none.
  const isSame = (each: RecordedNotice): boolean =>
    kindOf(each) === kindOf(notice) || (notice.reason === "StateChange" && each.action === "drain");
  return noticesOn(node).some((each) => each.notified && isSame(each) && !isOtherMaintenance(each));
}
