import type { Node } from "../../../api/objects.ts";
import { recordOf } from "../../../api/termination.ts";
import { SECOND } from "../../../runtime/time.ts";
import { isGoingOff, isOff, type Vm } from "../client/resources.ts";

export interface Loss {
  reason: "Preempted" | "Stopped" | "Deleted" | "Revived" | "NodeLost";
  /** Completes "The Machine is replaced because". */
  why: string;
  /** Nothing can still run under its Node, so a drain could only block. */
  skipDrain: boolean;
}

/** Kubernetes cuts its times down to whole seconds. */
const PRECISION_MS = SECOND;

/** The VM was made after the Node was last heard from, so the Node was another VM's. */
function isRevived(vm: Vm, node: Node): boolean {
  const heartbeat = node.status?.conditions?.find(({ type }) => type === "Ready")?.lastHeartbeatTime;
  const heard = [node.metadata.creationTimestamp, heartbeat].flatMap((time) =>
    time ? Date.parse(time) : [],
  );
  return heard.length > 0 && Date.parse(vm.creationTimestamp) > Math.max(...heard) + PRECISION_MS;
}

function isMarkedPreempted(vm: Vm, node: Node): boolean {
  const record = recordOf(node, "agent");
  return record?.instanceId === vm.id && record.notices.some(({ reason }) => reason === "Preemption");
}

/** What has become of a Machine that once had a Node. A Node that is merely not Ready is no loss. */
export function diagnose(vm: Vm | undefined, node: Node | undefined): Loss | undefined {
  if (!vm) return { reason: "Deleted", why: "its VM was deleted", skipDrain: true };
  if (isOff(vm)) return { reason: "Stopped", why: "its VM is stopped", skipDrain: true };
  if (!node) return { reason: "NodeLost", why: "its VM exists, but its Node is gone", skipDrain: true };
  if (isRevived(vm, node))
    return { reason: "Revived", why: "its VM was made again, and has not joined", skipDrain: true };
  if (isMarkedPreempted(vm, node))
    return { reason: "Preempted", why: "its VM is being preempted", skipDrain: false };
  return isGoingOff(vm) ? { reason: "Stopped", why: "its VM is stopping", skipDrain: false } : undefined;
}
