import type { Pod } from "../../api/objects.ts";
import { MAX_TIMER_MS, SECOND } from "../../runtime/time.ts";

export const START_SECONDS = "sandbox.nodetide.io/start-seconds";
export const STOP_SECONDS = "sandbox.nodetide.io/stop-seconds";

function annotatedMs(pod: Pod, annotation: string): number {
  const seconds = Number(pod.metadata.annotations?.[annotation]);
  return seconds > 0 ? Math.min(seconds * SECOND, MAX_TIMER_MS) : 0;
}

export const startMs = (pod: Pod): number => annotatedMs(pod, START_SECONDS);

export const stopMs = (pod: Pod): number =>
  Math.min(annotatedMs(pod, STOP_SECONDS), (pod.metadata.deletionGracePeriodSeconds ?? 0) * SECOND);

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
