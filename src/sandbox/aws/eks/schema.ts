import { z } from "zod";
import { int, optional, type Params, text } from "../action.ts";

export const named = { clusterName: text, nodegroupName: text.regex(/^[0-9A-Za-z][\w-]{0,62}$/) };
export const idempotent = { clientRequestToken: text.optional() };

export const labels = z.record(text, text);
export const EFFECTS = {
  NO_SCHEDULE: "NoSchedule",
  NO_EXECUTE: "NoExecute",
  PREFER_NO_SCHEDULE: "PreferNoSchedule",
};
export const taints = z.array(
  z.strictObject({
    key: text,
    value: text.optional(),
    effect: z.enum(["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"]),
  }),
);

export const POOL_STATES = { STOPPED: "Stopped", RUNNING: "Running", HIBERNATED: "Hibernated" } as const;
export const warmPoolConfig = z.strictObject(
  optional({
    enabled: z.boolean(),
    minSize: int(),
    maxGroupPreparedCapacity: int(-1),
    poolState: z.enum(["STOPPED", "RUNNING", "HIBERNATED"]),
    reuseOnScaleIn: z.boolean(),
  }),
);
export const scalingConfig = z.strictObject(
  optional({ minSize: int(), maxSize: int(1), desiredSize: int() }),
);
export const updateConfig = z
  .strictObject(optional({ maxUnavailable: int(1, 100), maxUnavailablePercentage: int(1, 100) }))
  .refine(
    (config) => Object.keys(config).length < 2,
    "Give either maxUnavailable or maxUnavailablePercentage",
  );
export const launchTemplate = z.strictObject(optional({ id: text, name: text, version: text }));

export const nodeGroupSettings = {
  ...named,
  subnets: z.array(text).min(1),
  nodeRole: text,
  capacityType: z.enum(["ON_DEMAND", "SPOT"]).default("ON_DEMAND"),
  ...optional({
    scalingConfig,
    diskSize: int(1),
    instanceTypes: z.array(text),
    amiType: text.regex(/^(AL2|AL2023|BOTTLEROCKET|CUSTOM)(_|$)/),
    labels,
    taints,
    tags: labels,
    launchTemplate,
    version: text,
    updateConfig,
    warmPoolConfig,
  }),
};
export type NodeGroupSettings = Params<typeof nodeGroupSettings>;
