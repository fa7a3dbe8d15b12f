// Lets go of an Auto Scaling group whose NodeGroup is being deleted.

import type { AwsGroup } from "../client/group.ts";
import { isConflict } from "../../../kube/errors.ts";
import { conditionsFor, type Condition, conditionOf, conditionFalse } from "../../../controller/nodegroup/conditions.ts";
import { withdrawStaleDrains } from "../../../controller/nodes/drains.ts";
import type { Step } from "../../provider.ts";
import { keepNodesMarked } from "../../../controller/nodes/node-upkeep.ts";
import { releaseAutoScalingGroup } from "./release.ts";
import { mendHeld } from "./held.ts";
import { protectionStep } from "./protection.ts";
import { releaseOf } from "./release-pass.ts";
import type { AwsPass } from "./size-calls.ts";

const report = (pass: AwsPass, finding: Condition): Promise<void> =>
  pass.amend((latest) => ({ conditions: conditionsFor(latest, new Map([["Released", finding]]), pass.now) }));

async function release(pass: AwsPass, hooks: Step<AwsGroup>): Promise<string | undefined> {
  await mendHeld(pass);
  if (!pass.status.held) return undefined;
  await hooks.run(pass);
  const awaited = await releaseAutoScalingGroup(releaseOf(pass), pass.status.held);
  // The group now has a place for each machine that was to be parked, so their Nodes are opened again.
  if (!awaited)
    await pass.amendLedger((ledger) => ({
      ...ledger,
      removals: ledger.removals.filter(({ parking }) => !parking),
    }));
  else if (pass.cloud.rollout) {
    // We see it through: it needs protection lifted, and the Nodes from the pool opened.
    await protectionStep.run(pass);
    await keepNodesMarked(pass);
    await withdrawStaleDrains(pass);
  }
  return awaited;
}

/** The status keeps `held` until it is done, and `Ready` says what it waits for. */
export async function releaseDeleted(pass: AwsPass, hooks: Step<AwsGroup>): Promise<void> {
  try {
    const awaited = await release(pass, hooks);
    if (awaited) await report(pass, conditionFalse("Deleting", `The deletion waits for ${awaited}.`));
  } catch (error) {
    if (!isConflict(error)) await report(pass, conditionOf(error));
    throw error;
  }
}
