import { CONDITIONS, conditionFalse } from "../../../api/conditions.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { someOf } from "../../../runtime/words.ts";
import type { LeaderContext } from "../../context.ts";
import type { SubReconciler } from "../../provider.ts";
import type { Compute } from "../client/compute.ts";
import { hasReason } from "../client/errors.ts";
import { lastSegment } from "../client/resources.ts";
import { hasClusterUid } from "./ownership.ts";
import type { GcpGroup } from "./reading.ts";

const PER_RECONCILE = 10;
const NAMED = 5;

/** A VM without the cluster's UID is ours only through its Node. Once labelled, it stays so if that Node goes. */
async function labelAdopted(cloud: GcpGroup, compute: Compute, signal: AbortSignal): Promise<void> {
  const unlabelled = [...cloud.vms.values()].filter((vm) => !hasClusterUid(vm)).slice(0, PER_RECONCILE);
  await eachOf(unlabelled, PER_RECONCILE, async ({ name, zone, labels, labelFingerprint }) => {
    const ref = { project: cloud.spec.project, zone: lastSegment(zone), name };
    const body = { labels: { ...labels, ...cloud.ownership.labels }, labelFingerprint };
    await compute.setLabels(ref, body, signal).catch((error) => {
      // The VM has changed since it was listed, and the next reading will show how.
      if (!hasReason(error, "Refused", "NotFound")) throw error;
    });
  });
}

export const adoptVms = ({ dryRun, signal }: LeaderContext, compute: Compute): SubReconciler<GcpGroup> => ({
  condition: CONDITIONS.adoption,
  plan({ group, cloud }) {
    const { unverified } = cloud;
    const calls = group.spec.paused || dryRun ? [] : [() => labelAdopted(cloud, compute, signal)];
    if (unverified.length === 0) return { calls };
    const message = `Left alone, with this group's labels but no Node in this cluster: ${someOf(unverified, NAMED)}. Delete any that no other cluster uses.`;
    return { calls, condition: conditionFalse("LeftAlone", message) };
  },
});
