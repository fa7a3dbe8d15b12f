// Changes of size that go with a call about named members.

import { invalid } from "../errors.ts";
import { countsAsCapacity, type Group, type Member, unitsOf } from "./group.ts";

export function decrementFor({ config, loweredBy }: Group, members: Member[], caller: string): void {
  const units = unitsOf(members);
  if (config.DesiredCapacity - units < config.MinSize) {
    throw invalid(
      `Currently, desiredSize equals minSize (${config.MinSize}). Terminating instance without replacement will ` +
        "violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower " +
        "group's min size.",
    );
  }
  config.DesiredCapacity -= units;
  // A member that no longer counted frees no place, so the group takes another, and the caller is the cause.
  const uncounted = unitsOf(members.filter((member) => !countsAsCapacity(member)));
  if (uncounted > 0) loweredBy.push({ caller, units: uncounted });
}

export function incrementBy({ config }: Group, units: number): void {
  if (config.DesiredCapacity + units > config.MaxSize) {
    throw invalid(`The desired capacity would be above the group's max size of ${config.MaxSize}.`);
  }
  config.DesiredCapacity += units;
}
