import type { Removal } from "../api/ledger.ts";
import type { DisruptionMethod } from "./method.ts";
import { consolidated } from "./methods/consolidated.ts";
import { expired } from "./methods/expired.ts";
import { failed } from "./methods/failed.ts";
import { handedOver } from "./methods/handed-over.ts";
import { interrupted } from "./methods/interrupted.ts";
import { manual } from "./methods/manual.ts";
import { maxAge } from "./methods/max-age.ts";
import { outdated } from "./methods/outdated.ts";
import { rolledBack } from "./methods/rolled-back.ts";
import { surplus } from "./methods/surplus.ts";
import { unhealthy } from "./methods/unhealthy.ts";
import { unneeded } from "./methods/unneeded.ts";
import { unusable } from "./methods/unusable.ts";

/** Those that a user turns on. */
export const REPLACEMENT_METHODS = [manual, unhealthy, outdated, maxAge];

/** Each reconcile of a group runs these, the most urgent first. */
export const GROUP_METHODS: DisruptionMethod[] = [
  failed,
  unusable,
  interrupted,
  surplus,
  ...REPLACEMENT_METHODS,
  expired,
];

/** These need more than one group, or more than a look at one, so the autoscaler, externalgrpc and the executor run them. */
const CLUSTER_METHODS = [unneeded, consolidated, handedOver, rolledBack];

const ALL = new Map([...GROUP_METHODS, ...CLUSTER_METHODS].map((method) => [method.reason, method]));

/** Undefined for a reason of a later version. Such a removal is drained and finished like any other. */
export const methodOf = ({ reason }: Removal): Omit<DisruptionMethod, "compute"> | undefined =>
  ALL.get(reason);
