// Scale-in protection is the only way to choose which machine a lowered size takes.

import { CONDITIONS } from "../../api/conditions.ts";
import { inspectUserData } from "../../bootgate/detect.ts";
import { countedIn, isParking, withoutEmptyPlaces } from "../../capacity/aws-moves.ts";
import type { AwsGroup } from "../../cloud/aws/group.ts";
import {
  inService,
  protectNewInstances,
  restoreProtection,
  setProtection,
} from "../../cloud/aws/protection.ts";
import { poolOf } from "../../cloud/aws/warm-pool.ts";
import { SECOND } from "../../runtime/time.ts";
import { fine } from "../groups/conditions.ts";
import type { Step } from "../groups/driver.ts";
import { hold } from "./held.ts";
import { type AwsPass, stateOf } from "./size-calls.ts";

/** Bottlerocket's gate holds only once, so a machine of it would rejoin while it sits in the pool. */
export const isBottlerocket = ({ launch, eks }: AwsGroup): boolean =>
  eks?.amiType?.startsWith("BOTTLEROCKET") || inspectUserData(launch?.userData ?? "").bottlerocket;

/** A rollout cannot replace a protected machine, so there is no parking while one lasts. */
export const parksMachines = ({ cloud, status }: AwsPass): boolean =>
  status.ledger !== undefined &&
  poolOf(cloud)?.reuseOnScaleIn === true &&
  !cloud.rollout &&
  !isBottlerocket(cloud);

function isNeeded(pass: AwsPass): boolean {
  const { cloud, status, machines, group } = pass;
  if (!status.ledger || (group.spec.paused && !status.held?.protection)) return false;
  if (isParking(machines) || parksMachines(pass)) return true;
  if (cloud.rollout) return false;
  if (withoutEmptyPlaces(stateOf(pass)) !== undefined) return true;
  // Letting go while there may be more machines than places would let AWS pick a victim.
  const { former, desired = 0 } = status.ledger.aws ?? {};
  return (
    status.held?.protection !== undefined && (former !== undefined || countedIn(machines).length > desired)
  );
}

async function protect(pass: AwsPass): Promise<void> {
  const { cloud, term, machines } = pass;
  const newInstances = cloud.asg.NewInstancesProtectedFromScaleIn ?? false;
  if (!pass.status.held?.protection) {
    const others = newInstances ? [] : inService(cloud.asg, true);
    await hold(pass, { protection: { newInstances, others, since: pass.now } });
    pass.againIn(0);
  }
  if (!newInstances) await protectNewInstances(term.aws, cloud.name, true);
  const going = new Set(
    machines.flatMap(({ id, removal }) => (removal && removal.step !== "draining" ? id : [])),
  );
  const exposed = inService(cloud.asg, false).filter((id) => !going.has(id));
  await setProtection(term.aws, cloud.name, exposed, true);
}

export async function releaseProtection(pass: AwsPass): Promise<void> {
  const { cloud, status, term } = pass;
  if (!status.held?.protection) return;
  await restoreProtection(term.aws, cloud, status.held.protection);
  // A machine that is on its way was launched protected, and can be freed only once it is in service.
  const settling = pass.readAt < (status.ledger?.aws?.former?.until ?? 0);
  if (settling || cloud.machines.some(({ state }) => state === "starting")) pass.againIn(SECOND);
  else await hold(pass, { protection: undefined });
}

export const protectionStep: Step<AwsGroup> = {
  condition: CONDITIONS.protection,
  async run(pass) {
    if (!isNeeded(pass)) return void (await releaseProtection(pass));
    await protect(pass);
    return fine(
      "Protected",
      "Machines in service are protected from scale-in, so nodetide chooses which one goes.",
    );
  },
};
