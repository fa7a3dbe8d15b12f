// A node that is older than `renewal.maxAge`.

import type { NodeGroup } from "../../api/node-group.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { parseDuration } from "../../runtime/time.ts";
import { replacementMethod } from "../replacement.ts";

export function maxAgeAt({ node }: Machine, { spec }: NodeGroup): number | undefined {
  const maxAge = parseDuration(spec.renewal?.maxAge ?? "");
  return maxAge && node ? Date.parse(node.metadata.creationTimestamp ?? "") + maxAge : undefined;
}

export const maxAge = replacementMethod({
  reason: "MaxAge",
  whyDue: (machine, group, now) =>
    (maxAgeAt(machine, group) ?? Number.POSITIVE_INFINITY) <= now
      ? `it is older than ${group.spec.renewal?.maxAge}`
      : undefined,
});
