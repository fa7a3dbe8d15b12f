import type { GcpCall } from "../../../api/gcp-ledger.ts";
import { GcpError, isPassing } from "../client/errors.ts";
import { eachOf } from "../../../runtime/collections.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";

const AT_ONCE = 10;

/** Only a refusal is an answer. Any other error is thrown on, and its call is sent again under the same id. */
export function answerOf(error: unknown): Pick<GcpCall, "failure"> {
  if (!(error instanceof GcpError) || isPassing(error)) throw error;
  return { failure: { reason: error.reason, why: error.message } };
}

/** Sends calls that are on record, and records the answers that came, even if others did not. */
export async function sendAll<Call extends GcpCall>(
  pass: Pass,
  list: "launches" | "deletions",
  calls: readonly Call[],
  send: (call: Call) => Promise<Partial<Call>>,
): Promise<void> {
  const answers = new Map<string, Partial<Call>>();
  try {
    await eachOf(calls, AT_ONCE, async (call) => answers.set(call.requestId, await send(call)));
  } finally {
    if (answers.size > 0) {
      await pass.amendLedger((ledger) => {
        const answered = ledger.gcp?.[list]?.map((call) => ({ ...call, ...answers.get(call.requestId) }));
        return { ...ledger, gcp: { ...ledger.gcp, [list]: answered } };
      });
    }
  }
}
