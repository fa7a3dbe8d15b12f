import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import type { Instance } from "../ec2/instance.ts";
import { type Group, isPooled, membersOf } from "./group.ts";
import { standInForGate } from "./lifecycle.ts";
import { wakeMove } from "./move.ts";
import { advanceRefresh } from "./refresh.ts";
import { dropReplaced, rebalanceCapacity, replaceExpired, replaceUnhealthy } from "./replacement.ts";
import { Review } from "./review.ts";
import { runSchedules } from "./schedules.ts";
import type { Process } from "./schema.ts";
import { fillPool, scaleIn, scaleOut, trimPool } from "./sizing.ts";
import { rebalanceZones } from "./zones.ts";

/** In order, each with the processes whose suspension stops it. */
const STEPS: [step: (review: Review) => void, ...needs: Process[]][] = [
  [runSchedules],
  [replaceUnhealthy, "HealthCheck", "ReplaceUnhealthy", "Terminate"],
  [rebalanceCapacity, "Launch"],
  [replaceExpired, "Launch", "Terminate"],
  [rebalanceZones, "AZRebalance", "Launch"],
  [advanceRefresh, "InstanceRefresh"],
  [scaleOut, "Launch"],
  [dropReplaced, "Terminate"],
  [scaleIn, "Terminate"],
  [fillPool, "Launch"],
  [trimPool, "Terminate"],
];

function review(account: Account, group: Group): void {
  const look = new Review(account, group);
  for (const [step, ...needs] of STEPS) {
    if (!needs.some((process) => group.suspended.has(process))) step(look);
  }
  if (group.pool?.deleting && membersOf(group, isPooled).length === 0) group.pool = undefined;
  if (group.deletedBy !== undefined && group.members.size === 0) account.groups.delete(group.name);
  else if (Number.isFinite(look.nextInSeconds)) reviewSoon(account, group, look.nextInSeconds);
}

export function reviewSoon(account: Account, group: Group, seconds = account.settings.reactionSeconds): void {
  const at = account.now() + seconds * SECOND;
  if (group.reviewAt !== undefined && group.reviewAt <= at) return;
  group.reviewAt = at;
  account.after(seconds, () => {
    if (group.reviewAt !== at || account.groups.get(group.name) !== group) return;
    group.reviewAt = undefined;
    review(account, group);
  });
}

export function noticeInstance(account: Account, instance: Instance): void {
  const group = account.groups.get(instance.groupName ?? "");
  const member = group?.members.get(instance.id);
  if (!group || !member) return;
  wakeMove(instance);
  standInForGate(account, member);
  reviewSoon(account, group);
}
