import type { GcpCall } from "../../../api/gcp-ledger.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { type Call, changeLedger } from "../../provider.ts";
import { GcpError, isTransient, rethrowTerminal } from "../client/errors.ts";
import type { GcpGroup, GcpPlan } from "./reading.ts";

const AT_ONCE = 10;

/** Only a refusal is an answer. Any other error is thrown on, and its call is sent again under the same id. */
export function answerOf(error: unknown): Pick<GcpCall, "failure"> {
  if (!(error instanceof GcpError) || isTransient(error)) throw error;
  return { failure: { reason: error.reason, why: error.message } };
}

/** Sends recorded calls, and records the answers that came, even if others failed. */
export async function sendAll<C extends GcpCall>(
  list: "launches" | "deletions",
  calls: readonly C[],
  send: (call: C) => Promise<Partial<C>>,
): Promise<GcpPlan> {
  const answers = new Map<string, Partial<C>>();
  const error = await eachOf(calls, AT_ONCE, async (call) =>
    answers.set(call.requestId, await send(call)),
  ).catch((error: unknown) => error);
  const record = changeLedger((ledger) => {
    const answered = ledger.gcp?.[list]?.map((call) => ({ ...call, ...answers.get(call.requestId) }));
    return { ...ledger, gcp: { ...ledger.gcp, [list]: answered } };
  });
  return answers.size > 0 ? { record, error } : { error };
}

/** Runs every call even if an earlier one fails, and then throws the first error. */
export function continueOnError(calls: Call<GcpGroup>[]): Call<GcpGroup>[] {
  let firstError: unknown;
  const guard =
    (call: Call<GcpGroup>): Call<GcpGroup> =>
    async (state) => {
      const { error, ...plan }: GcpPlan = (await call(state).catch((error) => ({ error }))) ?? {};
      firstError ??= error;
      return { ...plan, calls: error ? [] : plan.calls?.map(guard) };
    };
  return [...calls.map(guard), async () => (firstError ? rethrowTerminal(firstError) : {})];
}
