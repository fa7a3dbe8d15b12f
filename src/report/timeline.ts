import type { KubeEvent, Node } from "../api/objects.ts";
import { noticesOn, type RecordedNotice } from "../api/termination.ts";
import { describeMachine, describeNotice, drainNotices } from "../inventory/inventory.ts";
import { compareText } from "../planner/order.ts";
import { formatDuration } from "../runtime/time.ts";
import type { TimelineEntry } from "./model.ts";
import { type ClusterState, everyMachine } from "./state.ts";
import { timestamp } from "./words.ts";

export const KEPT_ENTRIES = 200;
const JOINED = "Ready";

export type Undated = Omit<TimelineEntry, "at"> & { at: string | number | undefined };

export const fromEvent = ({ involvedObject, lastTimestamp, reason, message, type }: KubeEvent): Undated => ({
  at: lastTimestamp,
  kind: involvedObject.kind ?? "",
  subject: involvedObject.name ?? "",
  reason: reason ?? "",
  message: message ?? "",
  warning: type === "Warning",
});

/** A notice leaves no Event of its own. A scale-down does, and says more there. */
function fromNotices(node: Node): Undated[] {
  const notices = noticesOn(node).toSorted((a, b) => compareText(a.since, b.since));
  const first = notices.find(({ action }) => action === "drain");
  // Once a node drains, the cloud's later word that it is stopping is no news.
  const isEcho = (notice: RecordedNotice): boolean =>
    notice !== first && (notice.reason === "Lifecycle" || notice.reason === "StateChange");
  return notices
    .filter((notice) => notice.reason !== "ScaleDown" && !(first && isEcho(notice)))
    .map((notice) => ({
      at: notice.since,
      kind: "Node",
      subject: node.metadata.name,
      reason: notice.reason,
      message: `${notice.action === "drain" ? "Draining" : "Cordoned"}: ${describeNotice(notice)}.`,
      warning: notice.deadline !== undefined,
    }));
}

/** One entry, however many notices shared the drain. */
function fromDrain(node: Node): Undated[] {
  const [at] = drainNotices(node)
    .flatMap(({ drainedAt }) => drainedAt ?? [])
    .sort();
  if (!at) return [];
  const message = "Drained: its pods have left.";
  return [{ at, kind: "Node", subject: node.metadata.name, reason: "Drained", message, warning: false }];
}

export const fromNode = (node: Node): Undated[] => [...fromDrain(node), ...fromNotices(node)];

export function fromJoins({ group, machines }: ClusterState["groups"][number]): Undated[] {
  return (group.status?.joins ?? []).map(({ id, at, ms, warm }) => {
    const machine = machines.find((one) => one.id === id) ?? { id };
    const start = warm ? "a start from the warm pool" : "a cold start";
    return {
      at,
      kind: "NodeGroup",
      subject: group.metadata.name,
      reason: JOINED,
      message: `${describeMachine(machine)} became Ready, after ${start} that took ${formatDuration(ms)}.`,
      warning: false,
    };
  });
}

function identityOf({ at, subject, reason, message }: TimelineEntry): string {
  // A budget makes each pod of a healthy drain wait its turn. One entry in ten minutes tells that.
  if (reason === "DrainBlocked") return at.slice(0, 15) + subject + reason;
  // A join is one entry, whether or not its Node is still there to be named.
  return at + subject + (reason === JOINED ? message.split(" ", 1)[0] : message);
}

/** The newest entries, each once. Of two that tell of the same thing, the later in `entries` is kept. */
export function timelineOf(entries: Undated[]): TimelineEntry[] {
  const dated = entries.flatMap((entry): TimelineEntry[] => {
    const at = timestamp(entry.at);
    return at ? [{ ...entry, at }] : [];
  });
  const distinct = new Map(dated.map((entry) => [identityOf(entry), entry]));
  return [...distinct.values()]
    .sort((a, b) => compareText(b.at.slice(0, 19), a.at.slice(0, 19)))
    .slice(0, KEPT_ENTRIES);
}

/** `earlier` keeps what the cluster has forgotten since, such as the notice on a Node that is gone. */
export function reportTimeline(cluster: ClusterState, earlier: TimelineEntry[]): TimelineEntry[] {
  // An Event's time is in whole seconds, so within one only the order of writing tells.
  const events = cluster.events.toSorted(
    (a, b) => Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion),
  );
  return timelineOf([
    ...events.map(fromEvent),
    ...cluster.groups.flatMap(fromJoins),
    ...everyMachine(cluster).flatMap(({ machine: { node } }) => (node ? fromNode(node) : [])),
    ...earlier,
  ]);
}
