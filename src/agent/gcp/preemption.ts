import { ALL_CLEAR, malformed, NO_NEWS, type Sighting, type Source } from "../source.ts";
import { type GceMetadata, PAUSE_MS } from "./metadata.ts";

/** The server says that the VM is preempted, but not how long it has: that is `noticeMs`. */
export function preemptionSource(metadata: GceMetadata, noticeMs: number): Source {
  const next = metadata.follow("preempted");
  let seenAt: number | undefined;
  return {
    monitor: "PREEMPTION_MONITOR",
    reason: "Preemption",
    intervalMs: PAUSE_MS,
    async read([recorded]) {
      const value = await next();
      if (value === "FALSE") {
        seenAt = undefined;
        return ALL_CLEAR;
      }
      if (value !== "TRUE") throw malformed("preempted", value);
      seenAt ??= Date.now();
      // A restart of the agent does not give the VM more time.
      const deadline = Date.parse(recorded?.deadline ?? "") || seenAt + noticeMs;
      const sighting: Sighting = {
        eventId: "preemption",
        description: `Preemption notice received. Instance will be stopped by ${new Date(deadline).toISOString()}`,
        action: "drain",
        forced: true,
        deadline,
      };
      return { ...NO_NEWS, standing: [sighting] };
    },
  };
}
