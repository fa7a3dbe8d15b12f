// Whether the pods on a new machine do as well as their siblings on old ones.

import type { RenewalLedger } from "../api/ledger.ts";
import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf, isFinished, isReadyPod } from "../api/pods.ts";
import type { UnreadyPod } from "../disruption/method.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { PODS } from "../kube/resources.ts";
import { workloadOf } from "../ledger/removal-backoff.ts";
import { MINUTE, SECOND } from "../runtime/time.ts";
import type { ClusterCache } from "./cluster-cache.ts";
import type { ClusterAccess } from "./stop-check.ts";

/** A sibling that took longer has not been starting all that time: it has been unready in between. */
const LONGEST_START_MS = 10 * MINUTE;

/** Gives a machine's pods that are not Ready, where a sibling on an old node is, or the drained pod was. */
export function unreadyPods(
  cache: ClusterCache,
  machines: readonly Machine[],
): (machine: Machine) => UnreadyPod[] {
  const serving = new Set(machines.flatMap(({ removal }) => removal?.serving ?? []));
  const rolling = machines.some(({ outdated }) => outdated);
  const newNodes = new Set(rolling ? machines.filter(({ outdated }) => !outdated).map(nameOf) : []);
  return (machine) =>
    cache.podsOn(nameOf(machine)).flatMap((pod) => {
      const owner = controllerOf(pod);
      // A Job's pods come and go, and none is waited for.
      if (
        !owner ||
        owner.kind === "Job" ||
        isReadyPod(pod) ||
        isFinished(pod) ||
        pod.metadata.deletionTimestamp
      )
        return [];
      const sibling = cache
        .podsOf(owner.uid)
        .find((one) => isReadyPod(one) && !newNodes.has(one.spec?.nodeName ?? ""));
      return sibling || serving.has(workloadOf(pod) ?? "")
        ? { pod: keyOf(pod), sibling: sibling && keyOf(sibling) }
        : [];
    });
}

function declaredStartMs(pod: Pod | undefined): number {
  const seconds = (pod?.spec?.containers ?? []).map(({ startupProbe, readinessProbe }) => {
    const { initialDelaySeconds = 0, failureThreshold = 0, periodSeconds = 0 } = startupProbe ?? {};
    return (
      initialDelaySeconds + failureThreshold * periodSeconds + 2 * (readinessProbe?.initialDelaySeconds ?? 0)
    );
  });
  return Math.max(0, ...seconds) * SECOND;
}

function observedStartMs(pod: Pod | undefined): number {
  const ready = pod?.status?.conditions?.find(({ type }) => type === "Ready")?.lastTransitionTime;
  const ms = Date.parse(ready ?? "") - Date.parse(pod?.status?.startTime ?? "");
  return ms < LONGEST_START_MS ? ms : 0;
}

/** How long a pod may need to start: what its probes allow, or twice what its sibling took. The cache keeps neither. */
export async function startupMsOf(
  { kube, signal }: ClusterAccess,
  suspect: RenewalLedger["suspect"],
): Promise<number> {
  // The controller may list pods, but not get them.
  const read = async (key: string | undefined): Promise<Pod | undefined> => {
    const [namespace, name] = key?.split("/") ?? [];
    const fieldSelector = `metadata.name=${name}`;
    return name ? (await kube.list(PODS, { namespace, fieldSelector, signal }))[0] : undefined;
  };
  const [pod, sibling] = await Promise.all([read(suspect?.pod), read(suspect?.sibling)]);
  return Math.max(declaredStartMs(pod), 2 * observedStartMs(sibling));
}
