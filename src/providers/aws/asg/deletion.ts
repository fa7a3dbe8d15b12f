// Releases an Auto Scaling group whose NodeGroup is being deleted.

import { conditionFalse } from "../../../api/conditions.ts";
import type { Removal } from "../../../api/ledger.ts";
import { isMember, isPooled } from "../../../inventory/inventory.ts";
import { changeLedger } from "../../provider.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { syncHeld } from "./held.ts";
import type { HookReconciler } from "./hooks.ts";
import { planProtection } from "./protection.ts";
import { releaseActions } from "./release.ts";
import { releaseOf, runRelease } from "./release-plan.ts";

const waitFor = (awaited: string): AwsPlan => ({
  condition: conditionFalse("Deleting", `The deletion waits for ${awaited}.`),
});

/** The group now has room for each machine that was to be parked, so their Nodes are uncordoned. */
function cancelParking({ machines }: AwsState): AwsPlan {
  const kept = new Set(machines.filter((one) => isMember(one) || isPooled(one)).map(({ id }) => id));
  const isParked = ({ id, state }: Removal): boolean =>
    state === "Parking" || (state === "Gone" && kept.has(id));
  return {
    record: changeLedger((ledger) => ({
      ...ledger,
      removals: ledger.removals.filter((one) => !isParked(one)),
    })),
  };
}

export function releaseDeleted(context: AwsContext, hooks: HookReconciler): AwsPlan {
  const finish = (awaited: string | undefined, state: AwsState): AwsPlan => {
    if (!awaited)
      return { ...cancelParking(state), ...(state.status.held && waitFor("status.held to be cleared")) };
    // A rollout needs protection lifted before it can end.
    const { calls = [] } = state.cloud.rollout ? planProtection(context, state) : {};
    return { calls: [...calls, async () => waitFor(awaited)] };
  };
  const release: AwsCall = async (state) => {
    const { held } = state.status;
    return held && { calls: [runRelease(context, releaseActions(releaseOf(context, state), held), finish)] };
  };
  const serveHooks: AwsCall = async (state) =>
    state.status.held && { ...hooks.plan(state), condition: undefined };
  return { calls: [syncHeld(context), serveHooks, release] };
}
