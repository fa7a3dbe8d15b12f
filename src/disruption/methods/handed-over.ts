// A machine that cluster-autoscaler has drained, and asks us to remove.

import { keyOf, type Pod } from "../../api/objects.ts";
import { isWorkload } from "../../api/pods.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { toleratesCordon } from "../../planner/returns.ts";
import type { DisruptionMethod } from "../method.ts";

/** For a node that should be empty already. A pod that tolerates the cordon would only come back. */
export function stillHasPod(pods: Pod[]): string | undefined {
  const pod = pods.find((one) => isWorkload(one) && !one.metadata.deletionTimestamp && !toleratesCordon(one));
  return pod && `pod ${keyOf(pod)} is still on it`;
}

const why = "cluster-autoscaler no longer needs it";

export const handedOver = {
  reason: "Autoscaler",
  voluntary: false,
  compute: (machines) => ({
    commands: machines.map((machine) => ({ machine, why, surge: true, lowersTarget: true, reusable: true })),
  }),
  whyCancel: ({ pinned }) => (pinned ? "it is protected from scale-in" : undefined),
  veto: stillHasPod,
} satisfies DisruptionMethod<readonly Machine[]>;
