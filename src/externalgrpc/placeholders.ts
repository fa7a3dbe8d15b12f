// Machines that failed to launch. cluster-autoscaler turns to another group only once it sees an instance with
// an error, which it then deletes.

import type { Ledger } from "../api/ledger.ts";
import { activeBackoff } from "../ledger/launch-backoff.ts";
import type { Instance } from "./messages.ts";
import { type ServedGroup, unfilled } from "./served-group.ts";

const OUT_OF_RESOURCES = 1;
const OTHER_ERROR = 99;

const PLACEHOLDER = /^nodetide:\/\/([^/]+)\/failed-\d+-\d+$/;

/** Undefined for the id of a real machine. */
export const groupOfPlaceholder = (id: string): string | undefined => PLACEHOLDER.exec(id)?.[1];

/** Each id names its back-off and has a number that is used once, so no deletion can count twice. */
function numbersById(group: ServedGroup, now: number): Map<string, number> {
  const numbers = new Map<string, number>();
  const backoff = activeBackoff(group.ledger, now);
  const givenUp = new Set(backoff?.givenUp);
  for (let number = 1; backoff && numbers.size < unfilled(group); number++) {
    if (!givenUp.has(number)) numbers.set(`nodetide://${group.name}/failed-${backoff.at}-${number}`, number);
  }
  return numbers;
}

export function placeholdersOf(group: ServedGroup, now: number): Instance[] {
  const { backoff } = group.ledger;
  if (!backoff) return [];
  const errorInfo = {
    errorCode: backoff.reason,
    errorMessage: backoff.why,
    instanceErrorClass: backoff.outOfResources ? OUT_OF_RESOURCES : OTHER_ERROR,
  };
  const status = { instanceState: "instanceCreating", errorInfo } as const;
  return [...numbersById(group, now).keys()].map((id) => ({ id, status }));
}

/** Lowers the target by one for each of `ids` that is a placeholder at present. */
export function deletePlaceholders(group: ServedGroup, ids: readonly string[], now: number): Ledger {
  const { ledger } = group;
  const numbers = numbersById(group, now);
  const deleted = [...new Set(ids)].flatMap((id) => numbers.get(id) ?? []);
  if (!ledger.backoff || deleted.length === 0) return ledger;
  const givenUp = [...(ledger.backoff.givenUp ?? []), ...deleted];
  return { ...ledger, target: ledger.target - deleted.length, backoff: { ...ledger.backoff, givenUp } };
}
