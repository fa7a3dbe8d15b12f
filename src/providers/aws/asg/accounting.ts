import type { LaunchFailure, Ledger } from "../../../api/ledger.ts";
import { activeBackoff } from "../../../ledger/launch-backoff.ts";
import { unitsOf } from "../../../ledger/units.ts";
import { formatDuration, SECOND } from "../../../runtime/time.ts";
import type { Settlement } from "../../provider.ts";
import type { Aws } from "../client/clients.ts";
import { latestLaunchFailure } from "../client/launch-failures.ts";
import { requireKnownUnits } from "../client/weights.ts";
import type { AwsState } from "../context.ts";
import { accountFor, awsLedgerOf } from "./settle.ts";
import { countedIn, wantedUnits } from "./size-changes.ts";

/** Our clock and AWS's may differ by this much. */
const SKEW_MS = 30 * SECOND;
/** After a stock-out AWS tries its next zone within seconds. Waiting pods go to another group after this long. */
const NEXT_ZONE_MS = 10 * SECOND;

function overdue(
  { timings, now, cloud }: AwsState,
  ledger: Ledger,
  since: number,
): LaunchFailure | undefined {
  const waited = now - since > timings.joinMs && since > (ledger.backoff?.at ?? 0);
  if (!waited || activeBackoff(ledger, now) || cloud.cannotGrow) return undefined;
  const why = `AWS launched no machine within ${formatDuration(timings.joinMs)}. See the group's activity history.`;
  return { reason: "LaunchFailed", why, outOfResources: false };
}

/** Settles our calls against the reading, and finds out why a group has less than it should. */
export async function account(client: Aws, state: AwsState, known: Ledger): Promise<Settlement | "stale"> {
  const { cloud, readAt, timings, now } = state;
  const { size } = cloud;
  requireKnownUnits(cloud.asg);
  const reading = { size, machines: cloud.machines, rollingOut: cloud.rollout !== undefined };
  const settled = accountFor(known, reading, { now: readAt, settleMs: timings.settleMs });
  if (!settled) return "stale";
  const removals = new Map(settled.removals.map((one) => [one.id, one]));
  const machines = state.machines.map((one) => ({ ...one, removal: removals.get(one.id) }));
  const wanted = Math.min(size.desired, wantedUnits({ ledger: settled, machines, size, now }));
  const aws = awsLedgerOf(settled);
  const shortSince = unitsOf(countedIn(machines)) < wanted ? (aws.shortSince ?? now) : undefined;
  const ledger = { ...settled, aws: { ...aws, shortSince } };
  if (shortSince === undefined) return { ledger };

  const since = Math.max(shortSince, ledger.grewAt ?? 0);
  // AWS retries for as long as capacity is missing, so only failures since the last one that we acted on count.
  const failed = await latestLaunchFailure(
    client,
    cloud.name,
    Math.max(aws.failedLaunchAt ?? 0, since - SKEW_MS),
  );
  if (!failed) return { ledger, failure: overdue(state, ledger, since) };
  const { at, zones, ...failure } = failed;
  const zonesLeft = failure.reason === "StockOut" && zones < cloud.zones.length;
  if (zonesLeft && now < shortSince + NEXT_ZONE_MS) return { ledger, requeueAfterMs: SECOND };
  return { ledger: { ...ledger, aws: { ...ledger.aws, failedLaunchAt: at } }, failure };
}
