// The condition of a warm pool whose settings are as declared.

import { type Condition, conditionFalse, conditionTrue } from "../../../api/conditions.ts";
import { count } from "../../../runtime/words.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import { losesImagesOnStop } from "../bootgate/local-disks.ts";
import type { Aws } from "../client/clients.ts";
import type { AwsGroup } from "../client/group.ts";
import { isRootEncrypted } from "../client/image.ts";
import type { PoolSettings } from "../client/warm-pool.ts";
import { isBottlerocket } from "./protection.ts";

export function lostImages({ launch }: AwsGroup, { state }: PoolSettings): Condition | undefined {
  if (state === "Running" || !losesImagesOnStop(launch?.userData ?? "")) return undefined;
  return conditionFalse(
    "PrePullLost",
    `The user data pre-pulls images onto a RAID of instance store, which is wiped when a member is ${state.toLowerCase()}. Leave out --pre-pull, keep containerd off the RAID, or set spec.aws.warmPool.state to Running.`,
  );
}

const countIn = ({ machines }: AwsGroup, state: string): number =>
  machines.filter(({ cloudState }) => cloudState === state).length;

/** AWS stops a member that it cannot hibernate, and says nothing. */
async function cannotHibernate(aws: Aws, cloud: AwsGroup): Promise<Condition | undefined> {
  if (!cloud.launch || countIn(cloud, "Warmed:Hibernated") > 0) return undefined;
  const stopped = countIn(cloud, "Warmed:Stopped");
  const encrypted = await isRootEncrypted(aws, cloud.launch);
  if (encrypted !== false && stopped === 0) return undefined;
  const seen =
    stopped > 0 ? `AWS has stopped ${count(stopped, "member")} of the pool, and hibernated none. ` : "";
  const needs =
    encrypted === false
      ? "an encrypted root volume, and the group's is not. Set Encrypted in its launch template"
      : `${encrypted ? "a" : "an encrypted"} root volume with room for the machine's memory, and an instance type and an image that support it. Check the launch template`;
  return conditionFalse(
    "CannotHibernate",
    `${seen}Hibernation needs ${needs}, or set spec.aws.warmPool.state to Stopped.`,
  );
}

export async function poolCondition(aws: Aws, cloud: AwsGroup, declared: PoolSettings): Promise<Condition> {
  const hibernates = declared.state === "Hibernated";
  const fault = lostImages(cloud, declared) ?? (hibernates ? await cannotHibernate(aws, cloud) : undefined);
  if (fault) return fault;
  const notes = ["The warm pool is as declared."];
  const stopped = hibernates ? countIn(cloud, "Warmed:Stopped") : 0;
  if (stopped > 0) notes.push(`AWS has stopped ${count(stopped, "member")} that it could not hibernate.`);
  if (isBottlerocket(cloud) && declared.reuseOnScaleIn) {
    notes.push("Reuse is off: Bottlerocket's boot gate works only on the first boot.");
  }
  if (!cloud.eks && inspectUserData(cloud.launch?.userData ?? "").gate === "none") {
    notes.push('Its machines join the cluster while they warm: add the boot gate with "nodetide userdata".');
  }
  return conditionTrue("WarmPoolReady", notes.join(" "));
}
