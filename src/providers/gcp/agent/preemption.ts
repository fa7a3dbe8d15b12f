import { PREEMPTION_NOTICE, PREEMPTION_SHUTDOWN_MS } from "../../../api/gce-marks.ts";
import type { Node } from "../../../api/objects.ts";
import { parseDuration } from "../../../runtime/time.ts";
import { ALL_CLEAR, malformed, type Source, type SourceNotice, UNCHANGED } from "../../metadata-source.ts";
import { type GceMetadata, PAUSE_MS } from "./metadata.ts";

/** A drain must end within a longer notice: in the shutdown that follows it, the kubelet stops every pod. */
const noticeOf = (node: Node | undefined): number =>
  parseDuration(node?.metadata.annotations?.[PREEMPTION_NOTICE] ?? "") || PREEMPTION_SHUTDOWN_MS;

/** The server says that the VM is preempted, but not how long it has: that is `noticeMs`, or on its Node. */
export function preemptionSource(metadata: GceMetadata, noticeMs?: number): Source {
  const next = metadata.follow("preempted");
  let seenAt: number | undefined;
  return {
    monitor: "PREEMPTION_MONITOR",
    reason: "Preemption",
    intervalMs: PAUSE_MS,
    async read([recorded], ownNode?: () => Node | undefined) {
      const value = await next();
      if (value === "FALSE") {
        seenAt = undefined;
        return ALL_CLEAR;
      }
      if (value !== "TRUE") throw malformed("preempted", value);
      seenAt ??= metadata.clock.now();
      // A restart of the agent does not give the VM more time.
      const deadline = Date.parse(recorded?.deadline ?? "") || seenAt + (noticeMs ?? noticeOf(ownNode?.()));
      const notice: SourceNotice = {
        eventId: "preemption",
        description: `Preemption notice received. Instance will be stopped by ${new Date(deadline).toISOString()}`,
        action: "drain",
        forced: true,
        deadline,
      };
      return { ...UNCHANGED, active: [notice] };
    },
  };
}
