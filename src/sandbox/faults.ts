export type FaultKind =
  "rateLimit" | "serverError" | "expiredCredentials" | "lostReply" | "partialListing" | "failedOperation";

export interface Fault {
  kind: FaultKind;
  action?: string;
  caller?: string;
  probability?: number;
  count?: number;
}

export function seededRandom(seed: number): () => number {
  let state = seed >>> 0;
  return () => {
    state = (state + 0x6d2b79f5) >>> 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

export function drawFault(
  faults: Fault[],
  call: { action: string; caller: string },
  random: () => number,
): Fault | undefined {
  const fault = faults.find(
    ({ action = call.action, caller = call.caller, count = 1, probability = 1 }) =>
      action === call.action && caller === call.caller && count > 0 && random() < probability,
  );
  if (fault?.count) fault.count--;
  return fault;
}
