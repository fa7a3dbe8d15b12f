import { keyOf, type Pod } from "../../api/objects.ts";
import { isFinished } from "../../api/pods.ts";
import type { KubeClient } from "../../kube/client.ts";
import { Informer } from "../../kube/informer.ts";
import { PODS } from "../../kube/resources.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import type { Log } from "../../runtime/log.ts";
import { isReady, runningStatus, startMs, stopMs } from "./pod-state.ts";
import { patchStatus } from "./status.ts";

/** One machine's container runtime, from boot to power-off. */
export interface Runtime {
  nodeName: string;
  address: string;
  /** By pod UID. */
  pods: Map<string, { readyAt: number; stopsAt: number }>;
}

const trim = ({ metadata, spec, status }: Pod): Pod => ({
  metadata,
  spec: {
    nodeName: spec?.nodeName,
    containers: spec?.containers.map(({ name, image, lifecycle }) => ({ name, image, lifecycle })) ?? [],
  },
  status: {
    phase: status?.phase,
    startTime: status?.startTime,
    conditions: status?.conditions?.filter(({ type }) => type === "Ready"),
  },
});

/** Starts and stops the pods of all kubelets, from one watch. */
export class PodRunner {
  readonly #client: KubeClient;
  readonly #pods: Informer<Pod>;
  readonly #podsOn: (nodeName: string) => Pod[];
  readonly #queue: WorkQueue;
  readonly #served = new Map<string | undefined, { runtime: Runtime; signal: AbortSignal }>();

  constructor(client: KubeClient, log: Log, signal: AbortSignal) {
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
      if (previous && previous.metadata.uid !== pod?.metadata.uid) {
        this.#served.get(previous.spec?.nodeName)?.runtime.pods.delete(previous.metadata.uid);
      }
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
    for (const pod of this.#podsOn(runtime.nodeName)) this.#notice(pod);
  }

  /** Those whose containers have been started and have not yet ended. */
  runningIn({ nodeName, pods }: Runtime): Pod[] {
    return this.#podsOn(nodeName).filter((pod) => (pods.get(pod.metadata.uid)?.stopsAt ?? 0) > Date.now());
  }

  #notice(pod: Pod): void {
    const runtime = this.#served.get(pod.spec?.nodeName)?.runtime;
    if (!runtime) return;
    const now = Date.now();
    const { uid, deletionTimestamp } = pod.metadata;
    // A pod that is already being deleted is never started.
    const times = runtime.pods.get(uid) ?? {
      readyAt: now + startMs(pod),
      stopsAt: deletionTimestamp ? now : Infinity,
    };
    if (isFinished(pod)) times.stopsAt = now;
    else if (deletionTimestamp) times.stopsAt = Math.min(times.stopsAt, now + stopMs(pod));
    runtime.pods.set(uid, times);
    this.#queue.add(keyOf(pod));
  }

  async #report(key: string): Promise<Result> {
    const pod = this.#pods.get(key);
    const served = this.#served.get(pod?.spec?.nodeName);
    const times = pod && served?.runtime.pods.get(pod.metadata.uid);
    if (!pod || !served || !times) return;
    const { uid, deletionTimestamp } = pod.metadata;
    if (!deletionTimestamp && (isReady(pod) || isFinished(pod))) return;

    const wait = (deletionTimestamp ? times.stopsAt : times.readyAt) - Date.now();
    if (wait > 0) return { requeueAfterMs: wait };
    const { signal, runtime } = served;
    if (deletionTimestamp) {
      await this.#client.delete(PODS, pod.metadata, {
        gracePeriodSeconds: 0,
        preconditions: { uid },
        signal,
      });
    } else {
      const status = runningStatus(pod, runtime.address, new Date());
      await patchStatus(this.#client, PODS, { metadata: pod.metadata, status }, signal);
    }
  }
}
