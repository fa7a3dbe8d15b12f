import type { Held } from "../../api/held.ts";
import type { Pass } from "../groups/pass.ts";

/** Records what we hold in the cloud: before taking it, and after letting it go. */
export function hold(pass: Pass, change: Held): Promise<void> {
  return pass.amend(({ status }) => {
    const held = { ...status?.held, ...change };
    return { held: Object.values(held).some(Boolean) ? held : undefined };
  });
}
