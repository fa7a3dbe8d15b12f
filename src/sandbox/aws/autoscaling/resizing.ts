// Changes of size that go with a call about named members.

import { invalid } from "../errors.ts";
import { countsAsCapacity, type Group, type Member } from "./group.ts";

export function decrementFor({ config, loweredBy }: Group, members: Member[], caller: string): void {
  if (config.DesiredCapacity - members.length < config.MinSize) {
    throw invalid(
      `Currently, desiredSize equals minSize (${config.MinSize}). Terminating instance without replacement will ` +
        "violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower " +
        "group's min size.",
    );
  }
  config.DesiredCapacity -= members.length;
  // A member that no longer counted frees no place, so the group takes another, and the caller is the cause.
  for (const member of members) if (!countsAsCapacity(member)) loweredBy.push(caller);
}

export function incrementBy({ config }: Group, count: number): void {
  if (config.DesiredCapacity + count > config.MaxSize) {
    throw invalid(`The desired capacity would be above the group's max size of ${config.MaxSize}.`);
  }
  config.DesiredCapacity += count;
}
