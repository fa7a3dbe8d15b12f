import type { LaunchFailure, Ledger } from "../../api/ledger.ts";
import { accountFor, awsLedgerOf } from "../../capacity/aws-account.ts";
import { countedIn } from "../../capacity/aws-moves.ts";
import { launchesHeld } from "../../capacity/backoff.ts";
import { wantedSize } from "../../capacity/ledger.ts";
import { type AwsGroup, GroupReader } from "../../cloud/aws/group.ts";
import { latestLaunchFailure } from "../../cloud/aws/launch-failures.ts";
import { powerOf } from "../../cloud/aws/power.ts";
import { shapeOf } from "../../cloud/aws/shape.ts";
import { isNodeReady } from "../../inventory/inventory.ts";
import { formatDuration, SECOND } from "../../runtime/time.ts";
import type { Term } from "../context.ts";
import type { Accounting, GroupDriver, Step } from "../groups/driver.ts";
import { hold } from "./held.ts";
import { HookStep } from "./hooks.ts";
import { protectionStep, releaseProtection } from "./protection.ts";
import { resize } from "./resize.ts";
import type { AwsPass } from "./size-calls.ts";
import { soleSizerStep } from "./sole-sizer.ts";
import { releaseHooks, WarmPoolStep } from "./warm-pool.ts";

/** Our clock and AWS's may differ by this much. */
const SKEW_MS = 30 * SECOND;

function overdue({ timings, now }: AwsPass, ledger: Ledger): LaunchFailure | undefined {
  const { grewAt, backoff } = ledger;
  const waited = grewAt !== undefined && now - grewAt > timings.joinMs && grewAt > (backoff?.at ?? 0);
  if (!waited || launchesHeld(ledger, now)) return undefined;
  const why = `AWS launched no machine within ${formatDuration(timings.joinMs)}. See the group's activity history.`;
  return { reason: "LaunchFailed", why, outOfResources: false };
}

async function account(pass: AwsPass, known: Ledger): Promise<Accounting | undefined> {
  const { cloud, term } = pass;
  const { desired } = cloud.size;
  const reading = { desired, machines: cloud.machines, rollingOut: cloud.rollout !== undefined };
  const ledger = accountFor(known, reading, { now: pass.readAt, settleMs: pass.timings.settleMs });
  if (!ledger) return undefined;
  const short = countedIn(pass.machinesUnder(ledger)).length < Math.min(desired, wantedSize(ledger));
  if (!short) return { ledger };

  const aws = awsLedgerOf(ledger);
  // Failures go on for as long as AWS holds the place, and those during a back-off are no news.
  const after = Math.max(aws.failedLaunchAt ?? 0, (ledger.grewAt ?? pass.now) - SKEW_MS);
  const failed = await latestLaunchFailure(term.aws, cloud.name, after);
  if (!failed) return { ledger, failure: overdue(pass, ledger) };
  const { at, ...failure } = failed;
  return { ledger: { ...ledger, aws: { ...aws, failedLaunchAt: at } }, failure };
}

/** `more` are the steps of other features, such as tags. */
export function awsDriver({ aws, cache }: Term, more: Step<AwsGroup>[]): GroupDriver<AwsGroup> {
  const reader = new GroupReader(aws);
  const hookStep = new HookStep();
  return {
    read: (group) => reader.read(group),
    shape: (cloud) => shapeOf(aws, cloud),
    account,
    resize: (pass) => resize(pass, reader),
    steps: [hookStep, new WarmPoolStep(), protectionStep, soleSizerStep, ...more],
    power: (machines) => powerOf(aws, machines, (id) => cache.nodesOfMachine(id).some(isNodeReady)),
    async release(pass) {
      await hookStep.run(pass);
      await releaseHooks(pass);
      await releaseProtection(pass);
      // The pool stays: deleting it would terminate machines.
      await hold(pass, { pool: undefined });
    },
  };
}
