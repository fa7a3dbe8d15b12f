import type { Lease } from "../../api/objects.ts";
import type { KubeClient } from "../../kube/client.ts";
import { LEASES } from "../../kube/resources.ts";
import { controllerWarnings } from "../../report/warnings.ts";
import { type Clock, SECOND, sleep } from "../../runtime/time.ts";

/** A leader that has not renewed for this share of its Lease has stopped acting. */
const RENEW_DEADLINE_SHARE = 2 / 3;

/**
 * The Lease that a controller is renewing, if one is. A controller that was killed or uninstalled leaves a fresh
 * Lease behind, so only a renewal counts.
 */
export async function renewedLease(kube: KubeClient, name: string, clock: Clock): Promise<Lease | undefined> {
  const read = (): Promise<Lease[]> => kube.list(LEASES, { fieldSelector: `metadata.name=${name}` });
  const first = await read();
  const versions = new Set(first.map(({ metadata }) => metadata.resourceVersion));
  const seconds = Math.max(0, ...first.map(({ spec }) => spec?.leaseDurationSeconds ?? 0));
  const until = performance.now() + seconds * SECOND * RENEW_DEADLINE_SHARE;
  const seemsHeld = (lease: Lease): boolean => controllerWarnings([lease], clock.now()).length === 0;

  for (let held = first.filter(seemsHeld); held.length > 0 && performance.now() < until; ) {
    await sleep(SECOND / 2);
    held = (await read()).filter(seemsHeld);
    const renewed = held.find(({ metadata }) => !versions.has(metadata.resourceVersion));
    if (renewed) return renewed;
  }
  return undefined;
}
