import { CONDITIONS } from "../../../api/conditions.ts";
import type { Compute } from "../client/compute.ts";
import { hasProblem } from "../client/errors.ts";
import { lastSegment } from "../client/resources.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { conditionFalse } from "../../../controller/nodegroup/conditions.ts";
import type { Step } from "../../provider.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";
import { hasClusterUid } from "./ownership.ts";
import type { GcpGroup } from "./reading.ts";

const PER_PASS = 10;
const NAMED = 5;

/** A VM without the cluster's UID is ours only through its Node. Once labelled, it stays so if that Node goes. */
async function labelAdopted({ cloud, term }: Pass<GcpGroup>, compute: Compute): Promise<void> {
  const unlabelled = [...cloud.vms.values()].filter((vm) => !hasClusterUid(vm)).slice(0, PER_PASS);
  await eachOf(unlabelled, PER_PASS, async ({ name, zone, labels, labelFingerprint }) => {
    const ref = { project: cloud.spec.project, zone: lastSegment(zone), name };
    const body = { labels: { ...labels, ...cloud.ownership.labels }, labelFingerprint };
    await compute.setLabels(ref, body, term.signal).catch((error) => {
      // The VM has changed since it was listed, and the next reading will show how.
      if (!hasProblem(error, "Refused", "NotFound")) throw error;
    });
  });
}

export const adoptVms = (compute: Compute): Step<GcpGroup> => ({
  condition: CONDITIONS.adoption,
  async run(pass) {
    const { doubted } = pass.cloud;
    if (!pass.group.spec.paused && !pass.term.dryRun) await labelAdopted(pass, compute);
    if (doubted.length === 0) return undefined;
    const more = doubted.length > NAMED ? ` and ${doubted.length - NAMED} more` : "";
    return conditionFalse(
      "LeftAlone",
      `Left alone, with this group's labels but no Node in this cluster: ${doubted.slice(0, NAMED).join(", ")}${more}. Delete any that no other cluster uses.`,
    );
  },
});
