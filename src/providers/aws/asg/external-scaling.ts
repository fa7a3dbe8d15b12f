import { CONDITIONS, type Condition, conditionFalse, conditionTrue } from "../../../api/conditions.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import type { Machine } from "../../../inventory/inventory.ts";
import { MINUTE } from "../../../runtime/time.ts";
import type { SubReconciler } from "../../provider.ts";
import type { AwsGroup } from "../client/group.ts";
import type { AwsState } from "../context.ts";

const REMEMBERED_MS = 30 * MINUTE;
const FIX =
  "If another autoscaler, a scaling policy or Terraform sizes this group, stop it: the two undo each other.";

const hasAutoscalerTaint = ({ node }: Machine): boolean =>
  node?.spec?.taints?.some(({ key }) => key.endsWith("ClusterAutoscaler")) ?? false;

export function isResizedByOthers({ status }: NodeGroup, { size }: AwsGroup): boolean {
  const { desired = -1, call, outsideEdit } = status?.ledger?.aws ?? {};
  // Until we first grow it, whatever it launches fills a size that it had before we came.
  if (status?.ledger?.grewAt === undefined) return true;
  return outsideEdit !== undefined || size.desired > Math.max(desired, call?.to ?? 0);
}

function soleSizer({ status: { ledger }, group, machines, cloud, now }: AwsState): Condition | undefined {
  if (!ledger || cloud.deleting) return undefined;
  const edit = ledger.aws?.outsideEdit;
  if (edit && now - edit.at < REMEMBERED_MS) {
    const when = new Date(edit.at).toISOString();
    const seen = `Something else changed the desired capacity from ${edit.from} to ${edit.to} at ${when}.`;
    return conditionFalse("AnotherAutoscaler", `${seen} ${FIX}`);
  }
  const tainted = group.spec.autoscaling?.engine !== "ClusterAutoscaler" && machines.find(hasAutoscalerTaint);
  return tainted
    ? conditionFalse(
        "AnotherAutoscaler",
        `cluster-autoscaler has tainted Node ${tainted.node?.metadata.name}. ${FIX}`,
      )
    : conditionTrue("SoleSizer", "Nothing else has been seen to change the group's size.");
}

export const externalScalingReconciler: SubReconciler<AwsGroup> = {
  condition: CONDITIONS.soleSizer,
  plan: (state) => ({ condition: soleSizer(state) }),
};
