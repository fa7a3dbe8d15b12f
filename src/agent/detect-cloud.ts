import { parseProviderId } from "../api/provider-id.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { OwnNode } from "./own-node.ts";
import type { Machine } from "../providers/metadata-source.ts";

export type Cloud = "aws" | "gcp";

/** By the Node's providerID, or while it has none of either cloud, by which of `candidates` answers. */
export async function detectCloud(
  own: OwnNode,
  candidates: Machine[],
  { log, signal }: { log: Log; signal: AbortSignal },
): Promise<Cloud | undefined> {
  const outage = new Outage(log, "Finding out which cloud this is (--cloud says it outright)");
  while (!signal.aborted) {
    const stated = parseProviderId(own.node?.spec?.providerID)?.cloud;
    if (stated) return stated;
    try {
      return (await Promise.any(candidates.map((machine) => machine.identify()))).cloud;
    } catch (error) {
      outage.failed((error as AggregateError).errors[0]);
      await sleep(SECOND, signal);
    }
  }
  return undefined;
}
