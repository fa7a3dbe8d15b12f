// AZRebalance. It only launches: the scale-in that follows takes a member from the fullest zone, if it may.

import { isSoldOut } from "../ec2/launch.ts";
import { countsAsCapacity, type Member, membersOf, unitsOf, zoneUnits } from "./group.ts";
import { emptiestZones, launchIn, offersAt } from "./launches.ts";
import { beginMove, enterService } from "./lifecycle.ts";
import { isAtRest } from "./replacement.ts";
import type { Review } from "./review.ts";
import { attempt, NEW_INSTANCE, removable } from "./sizing.ts";

/** A member that would leave the zones more even by being in `zone`. */
function misplaced({ group }: Review, peers: Member[], zone: string): Member | undefined {
  const units = new Map(zoneUnits(group, peers));
  const gap = ({ instance }: Member): number =>
    group.config.AvailabilityZones.includes(instance.zone)
      ? (units.get(instance.zone) ?? 0) - (units.get(zone) ?? 0)
      : Number.MAX_SAFE_INTEGER;
  return peers.filter((member) => gap(member) > unitsOf([member])).sort((a, b) => gap(b) - gap(a))[0];
}

export function rebalanceZones(review: Review): void {
  const { account, group } = review;
  const { zoneRebalanceSeconds, rezoneSeconds } = account.settings;
  const seconds = zoneRebalanceSeconds ?? (group.rezoned ? rezoneSeconds : undefined);
  if (seconds === undefined) return;
  const peers = membersOf(group, countsAsCapacity);
  const settled = isAtRest(group) && removable(group, peers).length === 0;
  const moves = (settled ? emptiestZones(group, peers) : []).flatMap((zone) => {
    const like = misplaced(review, peers, zone);
    return like ? { zone, like } : [];
  });
  if (settled && moves.length === 0) group.rezoned = false;
  if (!review.hasLasted("unevenZones", moves.length > 0, seconds)) return;
  // If no zone has capacity, it looks again after the same time.
  group.since.unevenZones = undefined;
  review.hasLasted("unevenZones", true, seconds);
  const why = {
    doing: NEW_INSTANCE,
    reason: "an instance was launched to aid in balancing the group's zones",
  };
  for (const { zone, like } of moves) {
    const member = attempt(review, { ...why, zone }, () => {
      const offers = offersAt(account, group, { peers, zone, like }).filter(
        ({ type, data }) => !isSoldOut(account, { type, zone, spot: Boolean(data.InstanceMarketOptions) }),
      );
      return offers.length > 0 ? launchIn(account, group, { zone, offers }) : undefined;
    });
    if (!member) continue;
    member.balancing = true;
    void enterService(beginMove(account, group, member, why), "EC2");
    return;
  }
}
