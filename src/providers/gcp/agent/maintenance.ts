import {
  ALL_CLEAR,
  malformed,
  parseJson,
  type Source,
  type SourceNotice,
  UNCHANGED,
} from "../../metadata-source.ts";
import { type GceMetadata, PAUSE_MS } from "./metadata.ts";

const UPCOMING = "upcoming-maintenance?alt=json";

/** Undefined when the server names no time ahead. The drain does not depend on it. */
async function windowStart(metadata: GceMetadata): Promise<number | undefined> {
  try {
    const window = parseJson(UPCOMING, (await metadata.get(UPCOMING)) ?? "");
    const start = Date.parse(String(window.windowStartTime ?? window.window_start_time));
    return start > metadata.clock.now() ? start : undefined;
  } catch {
    return undefined;
  }
}

/** Host maintenance that stops the VM. A live migration leaves it running, and is ignored. */
export function maintenanceSource(metadata: GceMetadata): Source {
  const next = metadata.follow("maintenance-event");
  let deadline: number | undefined;
  return {
    monitor: "HOST_MAINTENANCE_MONITOR",
    reason: "Maintenance",
    intervalMs: PAUSE_MS,
    async read() {
      const event = await next();
      if (event === "NONE" || event === "MIGRATE_ON_HOST_MAINTENANCE") {
        deadline = undefined;
        return ALL_CLEAR;
      }
      if (event !== "TERMINATE_ON_HOST_MAINTENANCE") throw malformed("maintenance-event", event);
      deadline = (await windowStart(metadata)) ?? deadline;
      const notice: SourceNotice = {
        eventId: "host-maintenance",
        description: "Host maintenance notice received. Instance will be stopped",
        action: "drain",
        forced: true,
        deadline,
      };
      return { ...UNCHANGED, active: [notice] };
    },
  };
}
