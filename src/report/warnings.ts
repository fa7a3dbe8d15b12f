import type { Lease } from "../api/objects.ts";
import type { InformerState } from "../kube/informer.ts";
import { formatDuration, SECOND } from "../runtime/time.ts";
import type { Warning } from "./model.ts";

const WORDS: Record<Exclude<InformerState, "current">, (kinds: string) => string> = {
  starting: (kinds) => `Still reading ${kinds}.`,
  stale: (kinds) => `The API server does not answer for ${kinds}, so this may be old.`,
  forbidden: (kinds) =>
    `May not list ${kinds}, so what depends on that is left out. Allow list and watch in RBAC.`,
  absent: (kinds) =>
    kinds === "nodegroups"
      ? "The NodeGroup CRD is not installed, so there are no groups."
      : `This cluster does not serve ${kinds}.`,
};

/** One warning for each state. `states` goes by the kinds' plural names. */
export function watchWarnings(states: readonly (readonly [string, InformerState])[]): Warning[] {
  return (["stale", "forbidden", "absent", "starting"] as const).flatMap((state) => {
    const kinds = [...new Set(states.filter(([, its]) => its === state).map(([kind]) => kind))];
    return kinds.length > 0
      ? [{ source: kinds.join(","), state, message: WORDS[state](kinds.join(", ")) }]
      : [];
  });
}

const DRY_RUN = "A dry run writes nothing: only its log and its dashboard show what it would do.";

/** Allows for a change of leader, and for a clock that differs from the controller's. */
const SLACK_MS = 15 * SECOND;

/** What is known of the cloud is only as fresh as the controller is alive, and its Lease is the one sign of that. */
export function controllerWarnings(leases: readonly Lease[], now: number): Warning[] {
  const source = "controller";
  const silences = leases.map(({ spec }) => {
    const ms = now - Date.parse(spec?.renewTime ?? "");
    return { ms, alive: spec?.holderIdentity && ms < (spec.leaseDurationSeconds ?? 0) * SECOND + SLACK_MS };
  });
  if (silences.some(({ alive }) => alive)) return [];
  const silentMs = Math.min(...silences.map(({ ms }) => ms).filter(Number.isFinite));
  if (silentMs === Number.POSITIVE_INFINITY) {
    const message = `No Lease shows whether a controller is running: one with --leader-elect=false, as in the sandbox, holds none. If none runs, this may be old. ${DRY_RUN}`;
    return [{ source, state: "unknown", message }];
  }
  const message = `The controller is not running: it was last seen ${formatDuration(silentMs)} ago. Unless one runs with no Lease, no group is being sized, and this may be old. ${DRY_RUN}`;
  return [{ source, state: "stopped", message }];
}
