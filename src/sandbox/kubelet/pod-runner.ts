import { keyOf, type Node, type Pod } from "../../api/objects.ts";
import { isFinished } from "../../api/pods.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { NODES, PODS } from "../../kube/resources.ts";
import type { Store } from "../../kube/store.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import type { Log } from "../../runtime/log.ts";
import { MAX_TIMER_MS } from "../../runtime/time.ts";
import {
  endedStatus,
  endingOf,
  isReady,
  KILLED,
  REJECTED,
  repels,
  restartingStatus,
  restartsOf,
  runningStatus,
  startMs,
  unreadyStatus,
} from "./pod-state.ts";
import { patchStatus } from "./status.ts";

/** One pod's containers, during one boot. */
interface Run {
  pod: Pod;
  admitted: boolean;
  restarts: number;
  readyAt: number;
  /** Infinity until the pod is told to stop. */
  stopsAt: number;
  exitCode: number;
}

/** One machine's container runtime, from boot to power-off. */
export interface Runtime {
  nodeName: string;
  address: string;
  podsNeverReady?: boolean;
  /** By pod UID. */
  pods: Map<string, Run>;
}

interface Served {
  runtime: Runtime;
  signal: AbortSignal;
}

const trim = ({ metadata, spec, status }: Pod): Pod => ({
  metadata,
  spec: {
    nodeName: spec?.nodeName,
    restartPolicy: spec?.restartPolicy,
    tolerations: spec?.tolerations,
    containers: spec?.containers.map(({ name, image, lifecycle }) => ({ name, image, lifecycle })) ?? [],
  },
  status: {
    phase: status?.phase,
    startTime: status?.startTime,
    conditions: status?.conditions?.filter(({ type }) => type === "Ready"),
    containerStatuses: status?.containerStatuses,
  },
});

function start(pod: Pod, now: number): Run {
  const ranBeforeBoot = pod.status?.phase === "Running";
  const staysDown = pod.metadata.deletionTimestamp || (ranBeforeBoot && pod.spec?.restartPolicy === "Never");
  return {
    pod,
    admitted: false,
    restarts: restartsOf(pod) + Number(ranBeforeBoot),
    readyAt: now + startMs(pod),
    stopsAt: staysDown ? now : Infinity,
    exitCode: KILLED,
  };
}

/** Only the first call counts: a kubelet does not hurry a pod whose grace period is shortened later. */
function stop(run: Run, now: number): void {
  if (run.stopsAt !== Infinity) return;
  const { afterMs, exitCode } = endingOf(run.pod);
  Object.assign(run, { stopsAt: now + afterMs, exitCode });
}

/** Starts and stops the pods of all kubelets, from one watch. */
export class PodRunner {
  readonly #client: KubeClient;
  readonly #nodes: Store<Node>;
  readonly #pods: Informer<Pod>;
  readonly #podsOn: (nodeName: string) => Pod[];
  readonly #queue: WorkQueue;
  readonly #served = new Map<string | undefined, Served>();

  constructor(client: KubeClient, nodes: Store<Node>, log: Log, signal: AbortSignal) {
    this.#nodes = nodes;
    this.#client = client;
    this.#pods = new Informer(client, PODS, { log, trim, fieldSelector: "spec.nodeName!=" });
    this.#podsOn = this.#pods.index((pod) => pod.spec?.nodeName);
    const work = (key: string): Promise<Result> => this.#report(key);
    this.#queue = new WorkQueue({
      name: "Running pod",
      log,
      signal,
      concurrency: 24,
      maxBackoffMs: 2000,
      work,
    });
    this.#pods.onChange((pod, previous) => {
      if (previous && previous.metadata.uid !== pod?.metadata.uid) this.#forget(previous);
      if (pod) this.#notice(pod);
    });
    void this.#pods.run(signal);
  }

  /** Serves the runtime's node until `signal` aborts. */
  serve(runtime: Runtime, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#served.set(runtime.nodeName, { runtime, signal });
    signal.addEventListener("abort", () => {
      if (this.#served.get(runtime.nodeName)?.signal === signal) this.#served.delete(runtime.nodeName);
    });
    const pods = this.#podsOn(runtime.nodeName);
    const uids = new Set(pods.map(({ metadata }) => metadata.uid));
    for (const [uid, { pod }] of runtime.pods) if (!uids.has(uid)) this.#forget(pod);
    for (const pod of pods) this.#notice(pod);
  }

  /** Those whose containers have been started and have not yet ended. */
  runningIn({ pods }: Runtime): Pod[] {
    return [...pods.values()].filter(({ stopsAt }) => stopsAt > Date.now()).map(({ pod }) => pod);
  }

  #notice(pod: Pod): void {
    const runtime = this.#served.get(pod.spec?.nodeName)?.runtime;
    if (!runtime) return;
    const now = Date.now();
    const run = runtime.pods.get(pod.metadata.uid) ?? start(pod, now);
    run.pod = pod;
    if (isFinished(pod)) run.stopsAt = now;
    else if (pod.metadata.deletionTimestamp) stop(run, now);
    runtime.pods.set(pod.metadata.uid, run);
    this.#queue.add(keyOf(pod));
  }

  /** The containers of a pod that is deleted by force outlive it. */
  #forget({ metadata: { uid }, spec }: Pod): void {
    const pods = this.#served.get(spec?.nodeName)?.runtime.pods;
    const run = pods?.get(uid);
    if (!run) return;
    stop(run, Date.now());
    setTimeout(
      () => pods?.delete(uid),
      Math.min(Math.max(run.stopsAt - Date.now(), 0), MAX_TIMER_MS),
    ).unref();
  }

  async #report(key: string): Promise<Result> {
    const pod = this.#pods.get(key);
    const served = this.#served.get(pod?.spec?.nodeName);
    const run = pod && served?.runtime.pods.get(pod.metadata.uid);
    if (!served || !run) return;
    return run.stopsAt === Infinity ? this.#reportRunning(run, served) : this.#reportEnd(run, served);
  }

  async #reportRunning(run: Run, served: Served): Promise<Result> {
    const { pod, restarts, readyAt } = run;
    if (!run.admitted && (await this.#isRepelled(pod, served))) return this.#write(pod, REJECTED, served);
    run.admitted = true;
    const { address, podsNeverReady } = served.runtime;
    const isUp = podsNeverReady ? pod.status?.phase === "Running" : isReady(pod);
    if (isUp && restartsOf(pod) === restarts) return;
    if (podsNeverReady) return this.#write(pod, unreadyStatus(pod, address, new Date(), restarts), served);
    const wait = readyAt - Date.now();
    if (wait <= 0) return this.#write(pod, runningStatus(pod, address, new Date(), restarts), served);
    if (isReady(pod)) await this.#write(pod, restartingStatus(new Date()), served);
    return { requeueAfterMs: wait };
  }

  async #reportEnd({ pod, stopsAt, exitCode }: Run, served: Served): Promise<Result> {
    const wait = stopsAt - Date.now();
    if (wait > 0) return { requeueAfterMs: wait };
    // The write brings the pod here again.
    if (!isFinished(pod)) return this.#write(pod, endedStatus(pod, exitCode, new Date()), served);
    const { uid, deletionTimestamp } = pod.metadata;
    if (!deletionTimestamp) return;
    const { signal } = served;
    await this.#client.delete(PODS, pod.metadata, { gracePeriodSeconds: 0, preconditions: { uid }, signal });
  }

  /** The cache may still show a taint that the scheduler has seen go. */
  async #isRepelled(pod: Pod, { runtime: { nodeName }, signal }: Served): Promise<boolean> {
    return (
      repels(this.#nodes.get(nodeName), pod) &&
      repels(await this.#client.get(NODES, nodeName, { signal }), pod)
    );
  }

  async #write({ metadata }: Pod, status: Pod["status"], { signal }: Served): Promise<undefined> {
    await patchStatus(this.#client, PODS, { metadata, status }, signal);
  }
}
