import {
  SetDesiredCapacityCommand,
  TerminateInstanceInAutoScalingGroupCommand,
} from "@aws-sdk/client-auto-scaling";
import { confirmCall, dropCall, type Moment, openCall } from "./settle.ts";
import { type AwsState, countedIn, type Move } from "./moves.ts";
import { inMachines } from "../../../ledger/units.ts";
import { mayHaveActed } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";

export type AwsPass = Pass<AwsGroup>;

const clockOf = ({ timings, now }: Pass): Moment => ({ now, settleMs: timings.settleMs });

export const stateOf = ({ ledger, machines, cloud, now }: AwsPass): AwsState => ({
  ledger,
  machines,
  size: cloud.size,
  rollingOut: cloud.rollout !== undefined,
  now,
});

function send({ term, cloud }: AwsPass, { from, to, ids: [InstanceId], byId }: Move): Promise<unknown> {
  const client = term.aws.autoScalingOnce;
  if (!byId)
    return client.send(
      new SetDesiredCapacityCommand({ AutoScalingGroupName: cloud.name, DesiredCapacity: to }),
    );
  const input = { InstanceId, ShouldDecrementDesiredCapacity: to < from };
  return client.send(new TerminateInstanceInAutoScalingGroupCommand(input));
}

/** The only place where an Auto Scaling group's size is changed: record, send once, record the answer. */
export async function makeMove(pass: AwsPass, move: Move): Promise<void> {
  const repeat = pass.ledger.aws?.call !== undefined;
  const { size } = pass.cloud;
  const remaining = countedIn(pass.machines).filter(({ id }) => !move.ids.includes(id));
  const places = size.weights && inMachines({ ...size, desired: move.to }, remaining).desired;
  await pass.save({ ledger: openCall(pass.ledger, { ...move, places, at: pass.now }, clockOf(pass)) });
  try {
    await send(pass, move);
  } catch (error) {
    // Without a refusal the call stays open, and later readings settle it.
    if (!mayHaveActed(error) && !repeat) await pass.amendLedger((ledger) => dropCall(ledger, false));
    throw error;
  }
  await pass.amendLedger((ledger) => confirmCall(ledger, clockOf(pass)));
}
