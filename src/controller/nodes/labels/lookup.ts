import type { ProviderId } from "../../../api/provider-id.ts";

export type MachineOf<Cloud> = Extract<ProviderId, { cloud: Cloud }>;

/**
 * Gives each machine's lifecycle, in the order asked: `spot`, `on-demand` or the cloud's own word, and
 * undefined for one that the cloud does not list. It is given at most `MAX_LOOKUP` machines, and never none.
 * A `TerminalError` says that asking again soon is of no use, as with no credentials or no permission.
 */
export type MachineLookup<Machine> = (
  machines: Machine[],
  signal: AbortSignal,
) => Promise<(string | undefined)[]>;

export type MachineLookups = { [Cloud in ProviderId["cloud"]]?: MachineLookup<MachineOf<Cloud>> };

export const MAX_LOOKUP = 200;
