import type { Log } from "../../../runtime/log.ts";
import { ALL_CLEAR, malformed, type Source, type SourceNotice, UNCHANGED } from "../../metadata-source.ts";
import { type Imds, POLL_MS } from "./imds.ts";

const PATH = "meta-data/autoscaling/target-lifecycle-state";

/** Where Auto Scaling is taking this machine. The state carries no time, so there is no deadline. */
export function lifecycleSource(imds: Pick<Imds, "get">, log: Log): Source {
  let loggedAbsent = false;
  return {
    monitor: "ASG_LIFECYCLE_MONITOR",
    reason: "Lifecycle",
    intervalMs: POLL_MS.lifecycle,
    async read() {
      const state = await imds.get(PATH);
      if (state === undefined && !loggedAbsent) {
        log.info(
          "The metadata service has no target lifecycle state (404), as outside an Auto Scaling group",
        );
        loggedAbsent = true;
      }
      if (state === "InService") return ALL_CLEAR;
      if (state === undefined || state === "Standby" || state === "Detached") return UNCHANGED;
      if (!/^(Terminated|Warmed:[A-Za-z]+)$/.test(state)) throw malformed(PATH, state);
      const notice: SourceNotice = {
        eventId: `target-lifecycle-state-${state.toLowerCase().replace(":", "-")}`,
        description: `ASG target lifecycle state received. Instance will be ${state}`,
        action: "drain",
        forced: true,
      };
      return { ...UNCHANGED, active: [notice] };
    },
  };
}
