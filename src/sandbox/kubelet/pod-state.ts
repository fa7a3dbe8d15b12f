import type { Pod } from "../../api/objects.ts";
import { MAX_TIMER_MS, SECOND } from "../../runtime/time.ts";

export const START_SECONDS = "sandbox.nodetide.io/start-seconds";
export const STOP_SECONDS = "sandbox.nodetide.io/stop-seconds";
/** What a kubelet leaves between SIGTERM and SIGKILL, even when the grace period has run out. */
const LEAST_GRACE_MS = 2 * SECOND;

function annotatedMs(pod: Pod, annotation: string): number {
  const seconds = Number(pod.metadata.annotations?.[annotation]);
  return seconds > 0 ? Math.min(seconds * SECOND, MAX_TIMER_MS) : 0;
}

export const startMs = (pod: Pod): number => annotatedMs(pod, START_SECONDS);

type Container = NonNullable<Pod["spec"]>["containers"][number];

/** No command runs here, so of an exec hook only its `sleep N` takes time. */
function preStopMs({ lifecycle }: Container): number {
  const { sleep, exec } = lifecycle?.preStop ?? {};
  const seconds = sleep?.seconds ?? /\bsleep (\d+(\.\d+)?)/.exec(exec?.command?.join(" ") ?? "")?.[1] ?? 0;
  return Number(seconds) * SECOND;
}

/** From a deletion to the end of the last container: the preStop hook, then SIGTERM, then SIGKILL. */
export function stopMs(pod: Pod): number {
  const graceMs = (pod.metadata.deletionGracePeriodSeconds ?? 0) * SECOND;
  const hookMs = Math.min(Math.max(0, ...(pod.spec?.containers.map(preStopMs) ?? [])), graceMs);
  return hookMs + Math.min(annotatedMs(pod, STOP_SECONDS), Math.max(graceMs - hookMs, LEAST_GRACE_MS));
}

export const isReady = ({
  status,
}: {
  status?: { conditions?: { type: string; status: string }[] };
}): boolean => status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

export function runningStatus(pod: Pod, hostIP: string, now: Date): Pod["status"] {
  const time = now.toISOString();
  return {
    phase: "Running",
    hostIP,
    startTime: pod.status?.startTime ?? time,
    conditions: ["Initialized", "ContainersReady", "Ready"].map((type) => ({
      type,
      status: "True",
      lastTransitionTime: time,
    })),
    containerStatuses: pod.spec?.containers.map(({ name, image = "" }) => ({
      name,
      image,
      imageID: "",
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: time } },
    })),
  };
}
