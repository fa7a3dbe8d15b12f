import type { CloudName } from "../api/node-group.ts";
import { parseProviderId } from "../api/provider-id.ts";
import type { LocalMachine } from "../providers/metadata-source.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { OwnNode } from "./own-node.ts";

/** By the Node's providerID, or while it has none, by which metadata service answers. */
export async function detectCloud(
  own: OwnNode,
  machines: LocalMachine[],
  { log, signal }: { log: Log; signal: AbortSignal },
): Promise<CloudName | undefined> {
  // If the user gave an address, no default address is tried.
  const given = machines.filter(({ isAddressGiven }) => isAddressGiven);
  const candidates = given.length > 0 ? given : machines;
  const outage = new Outage(log, "Detecting the cloud (or set --cloud)");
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
