import type { Node, Pod } from "../../api/objects.ts";
import { MAX_TIMER_MS, SECOND } from "../../runtime/time.ts";

export const START_SECONDS = "sandbox.nodetide.io/start-seconds";
export const STOP_SECONDS = "sandbox.nodetide.io/stop-seconds";
/** What a kubelet leaves between SIGTERM and SIGKILL, even when the grace period has run out. */
const LEAST_GRACE_MS = 2 * SECOND;

/** The exit codes that SIGKILL and SIGTERM give. */
export const KILLED = 137;
const TERMINATED = 143;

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

export interface Ending {
  afterMs: number;
  exitCode: number;
}

/** How a deleted pod's containers end: the preStop hook, then SIGTERM, then SIGKILL. */
export function endingOf(pod: Pod): Ending {
  const graceMs = (pod.metadata.deletionGracePeriodSeconds ?? 0) * SECOND;
  const hookMs = Math.min(Math.max(0, ...(pod.spec?.containers.map(preStopMs) ?? [])), graceMs);
  const leftMs = Math.max(graceMs - hookMs, LEAST_GRACE_MS);
  const stopMs = annotatedMs(pod, STOP_SECONDS);
  if (stopMs > leftMs) return { afterMs: hookMs + leftMs, exitCode: KILLED };
  // A server stops cleanly, but a job that is cut short has not succeeded.
  return { afterMs: hookMs + stopMs, exitCode: pod.spec?.restartPolicy === "Always" ? 0 : TERMINATED };
}

/** Whether the node has a NoExecute taint that the pod does not tolerate. */
export function repels(node: Node | undefined, pod: Pod): boolean {
  const taints = node?.spec?.taints?.filter(({ effect }) => effect === "NoExecute") ?? [];
  return !taints.every((taint) =>
    pod.spec?.tolerations?.some(
      ({ key, operator, value = "", effect = taint.effect }) =>
        effect === taint.effect &&
        (!key || key === taint.key) &&
        (operator === "Exists" || value === (taint.value ?? "")),
    ),
  );
}

export const restartsOf = (pod: Pod): number => pod.status?.containerStatuses?.[0]?.restartCount ?? 0;

export const isReady = ({
  status,
}: {
  status?: { conditions?: { type: string; status: string }[] };
}): boolean => status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

const conditions = (types: string[], status: string, now: Date, reason?: string) =>
  types.map((type) => ({ type, status, reason, lastTransitionTime: now.toISOString() }));

const READINESS = ["ContainersReady", "Ready"];

const containerStatuses = (pod: Pod, state: object, restartCount: number) =>
  pod.spec?.containers.map(({ name, image = "" }) => {
    const running = "running" in state;
    return { name, image, imageID: "", ready: running, started: running, restartCount, state };
  });

export function runningStatus(pod: Pod, hostIP: string, now: Date, restarts = 0): Pod["status"] {
  const time = now.toISOString();
  return {
    phase: "Running",
    hostIP,
    startTime: pod.status?.startTime ?? time,
    conditions: conditions(["Initialized", ...READINESS], "True", now, ""),
    containerStatuses: containerStatuses(pod, { running: { startedAt: time } }, restarts),
  };
}

export const restartingStatus = (now: Date): Pod["status"] => ({
  conditions: conditions(READINESS, "False", now, "ContainersNotReady"),
});

/** Its containers run, and fail their readiness probes. */
export function unreadyStatus(pod: Pod, hostIP: string, now: Date, restarts: number): Pod["status"] {
  const running = runningStatus(pod, hostIP, now, restarts);
  return {
    ...running,
    conditions: [
      ...conditions(["Initialized"], "True", now, ""),
      ...conditions(READINESS, "False", now, "ContainersNotReady"),
    ],
    containerStatuses: running?.containerStatuses?.map((one) => ({ ...one, ready: false })),
  };
}

export function endedStatus(pod: Pod, exitCode: number, now: Date): Pod["status"] {
  const failed = exitCode !== 0;
  const terminated = { exitCode, reason: failed ? "Error" : "Completed", finishedAt: now.toISOString() };
  return {
    phase: failed ? "Failed" : "Succeeded",
    conditions: conditions(READINESS, "False", now, failed ? "PodFailed" : "PodCompleted"),
    containerStatuses: containerStatuses(pod, { terminated }, restartsOf(pod)),
  };
}

export const REJECTED: Pod["status"] = {
  phase: "Failed",
  reason: "TaintToleration",
  message: "Pod was rejected: its node has a NoExecute taint that it does not tolerate",
};
