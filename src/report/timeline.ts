import type { KubeEvent } from "../api/objects.ts";
import { noticesOn } from "../api/termination.ts";
import { describeNotice, type Machine } from "../inventory/inventory.ts";
import { compareText } from "../planner/order.ts";
import { formatDuration } from "../runtime/time.ts";
import type { TimelineEntry } from "./model.ts";
import { type ClusterState, everyMachine } from "./state.ts";
import { timestamp } from "./words.ts";

const KEPT = 200;

type Undated = Omit<TimelineEntry, "at"> & { at: string | number | undefined };

const fromEvent = ({ involvedObject, lastTimestamp, reason, message, type }: KubeEvent): Undated => ({
  at: lastTimestamp,
  subject: involvedObject.name ?? "",
  reason: reason ?? "",
  message: message ?? "",
  warning: type === "Warning",
});

/** A notice leaves no Event of its own. A scale-down does, and says more there. */
function fromNotices({ node }: Machine): Undated[] {
  if (!node) return [];
  return noticesOn(node)
    .filter(({ reason }) => reason !== "ScaleDown")
    .map((notice) => ({
      at: notice.since,
      subject: node.metadata.name,
      reason: notice.reason,
      message: `${notice.action === "drain" ? "Draining" : "Cordoned"}: ${describeNotice(notice)}.`,
      warning: notice.deadline !== undefined,
    }));
}

const fromJoins = ({ group }: ClusterState["groups"][number]): Undated[] =>
  (group.status?.joins ?? []).map(({ id, at, ms, warm }) => ({
    at,
    subject: group.metadata.name,
    reason: "Ready",
    message: `${id} became Ready in ${formatDuration(ms)}, ${warm ? "from the warm pool" : "from a cold start"}.`,
    warning: false,
  }));

/** `earlier` keeps what the cluster has forgotten since, such as the notice on a Node that is gone. */
export function reportTimeline(cluster: ClusterState, earlier: TimelineEntry[]): TimelineEntry[] {
  // An Event's time is in whole seconds, so within one only the order of writing tells.
  const events = cluster.events.toSorted(
    (a, b) => Number(b.metadata.resourceVersion) - Number(a.metadata.resourceVersion),
  );
  const all = [
    ...events.map(fromEvent),
    ...cluster.groups.flatMap(fromJoins),
    ...everyMachine(cluster).flatMap(({ machine }) => fromNotices(machine)),
    ...earlier,
  ].flatMap((entry): TimelineEntry[] => {
    const at = timestamp(entry.at);
    return at ? [{ ...entry, at }] : [];
  });
  const distinct = new Map(all.map((entry) => [entry.at + entry.subject + entry.message, entry]));
  return [...distinct.values()]
    .sort((a, b) => compareText(b.at.slice(0, 19), a.at.slice(0, 19)))
    .slice(0, KEPT);
}
