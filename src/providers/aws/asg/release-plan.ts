// Runs the actions of release.ts within a reconcile.

import { isWorkload } from "../../../api/pods.ts";
import { freshPodsOn } from "../../../cluster/stop-check.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { recordHeld } from "./held.ts";
import type { AwsRelease, ReleaseAction } from "./release.ts";

export function releaseOf(
  context: AwsContext,
  { cloud, status, machines, readAt, timings }: AwsState,
): AwsRelease {
  return {
    aws: context.aws,
    dryRun: context.dryRun,
    cloud,
    ledger: status.ledger,
    readAt,
    settleMs: timings.settleMs,
    async hasWorkloads({ id }) {
      const { node } = machines.find((one) => one.id === id) ?? {};
      return node !== undefined && (await freshPodsOn(context, node.metadata.name)).some(isWorkload);
    },
  };
}

/** Saves each action's result before the next one runs. `finish` is given what the release waits for, if anything. */
export function runRelease(
  context: AwsContext,
  [action, ...rest]: ReleaseAction[],
  finish: (awaited: string | undefined, state: AwsState) => AwsPlan = () => ({}),
): AwsCall {
  return async (state) => {
    if (!action) return finish(undefined, state);
    const { change, message, awaited } = await action();
    const next: AwsCall = awaited
      ? async (current) => finish(awaited, current)
      : runRelease(context, rest, finish);
    const report: AwsCall = async () => ({ events: message ? [{ reason: "Released", message }] : [] });
    return { calls: [...(change ? [recordHeld(context, change)] : []), report, next] };
  };
}
