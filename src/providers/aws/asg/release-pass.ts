// A pass, as the functions that let go of an Auto Scaling group see it.

import { isWorkload } from "../../../api/pods.ts";
import { freshPodsOn } from "../../../cluster/clearance.ts";
import type { AwsRelease } from "./release.ts";
import { hold } from "./held.ts";
import type { AwsPass } from "./size-calls.ts";

export function releaseOf(pass: AwsPass): AwsRelease {
  const { term, cloud, status, readAt, timings } = pass;
  return {
    aws: term.aws,
    cloud,
    dryRun: term.dryRun,
    ledger: status.ledger,
    readAt,
    settleMs: timings.settleMs,
    async hasWorkloads({ id }) {
      const { node } = pass.machines.find((one) => one.id === id) ?? {};
      return node !== undefined && (await freshPodsOn(term, node.metadata.name)).some(isWorkload);
    },
    record: (change) => hold(pass, change),
    say: (line) => pass.tell("Released", line),
  };
}
