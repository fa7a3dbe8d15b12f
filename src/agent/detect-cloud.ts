import { parseProviderId } from "../api/provider-id.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { OwnNode } from "./own-node.ts";
import type { Machine } from "../providers/metadata-source.ts";

export type Cloud = "aws" | "gcp";

/** By the Node's providerID, or while it has none of either cloud, by the first of `candidates` that answers. */
export async function detectCloud(
  own: OwnNode,
  candidates: Machine[],
  { log, signal }: { log: Log; signal: AbortSignal },
): Promise<Cloud | undefined> {
  const outage = new Outage(log, "Finding out which cloud this is (--cloud says it outright)");
  while (!signal.aborted) {
    const stated = parseProviderId(own.node?.spec?.providerID)?.cloud;
    if (stated) return stated;
    // In order, not by speed: an EC2 machine may run an emulator of Google's server, for credentials.
    const answers = await Promise.allSettled(candidates.map((machine) => machine.identify()));
    const answer = answers.find(({ status }) => status === "fulfilled") ?? answers[0];
    if (answer?.status === "fulfilled") return answer.value.cloud;
    outage.failed(answer?.reason);
    await sleep(SECOND, signal);
  }
  return undefined;
}
