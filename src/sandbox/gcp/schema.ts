// The fields of a VM that are modelled, and the rules for names, labels and metadata.

import { z } from "zod";
import { invalid, notModelled } from "./errors.ts";

const NAME = "[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?";
export const nameSchema = z.string().regex(new RegExp(`^${NAME}$`), `Must be a match of regex '${NAME}'`);

const int64 = z.union([z.string().regex(/^\d+$/), z.int().nonnegative()]).transform(String);
const duration = z.strictObject({ seconds: int64, nanos: z.literal(0).optional() });
/** Not modelled, but Google's Node client sends every map, set or not. */
const emptyMap = z.strictObject({}).optional();

const isLabel = ([key, value]: [string, string]): boolean =>
  /^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$/u.test(key) && /^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$/u.test(value);

export const labelsSchema = z
  .record(z.string(), z.string())
  .refine((labels) => Object.keys(labels).length <= 64, "A resource can have at most 64 labels.")
  .refine(
    (labels) => Object.entries(labels).every(isLabel),
    "Label keys and values hold at most 63 lowercase letters, digits, underscores and dashes, " +
      "and a key starts with a letter.",
  );

const metadataItem = z.strictObject({
  key: z.string().regex(/^[a-zA-Z0-9_-]{1,128}$/, "Must be a match of regex '[a-zA-Z0-9-_]{1,128}'"),
  value: z
    .string()
    .refine((value) => Buffer.byteLength(value) <= 256 * 1024, "A value can hold at most 256 KB.")
    .default(""),
});

export const metadataSchema = z.strictObject({
  kind: z.string().optional(),
  fingerprint: z.string().optional(),
  items: z
    .array(metadataItem)
    .refine((items) => new Set(items.map(({ key }) => key)).size === items.length, "Keys must be unique.")
    .refine(
      (items) => items.reduce((sum, { key, value }) => sum + Buffer.byteLength(key + value), 0) <= 512 * 1024,
      "Metadata can hold at most 512 KB.",
    )
    .optional(),
});

const schedulingSchema = z.strictObject({
  provisioningModel: z.enum(["STANDARD", "SPOT", "FLEX_START", "RESERVATION_BOUND"]).optional(),
  preemptible: z.boolean().optional(),
  automaticRestart: z.boolean().optional(),
  onHostMaintenance: z.enum(["MIGRATE", "TERMINATE"]).optional(),
  instanceTerminationAction: z.enum(["STOP", "DELETE"]).optional(),
  maxRunDuration: duration.optional(),
  terminationTime: z.iso.datetime({ offset: true }).optional(),
  preemptionNoticeDuration: duration.optional(),
});

const diskSchema = z.strictObject({
  kind: z.string().optional(),
  type: z.literal("PERSISTENT").optional(),
  mode: z.literal("READ_WRITE").optional(),
  index: z.int().optional(),
  boot: z.boolean().optional(),
  autoDelete: z.boolean().optional(),
  deviceName: z.string().optional(),
  initializeParams: z.strictObject({
    sourceImage: z.string().optional(),
    diskSizeGb: int64.optional(),
    diskType: z.string().optional(),
    labels: labelsSchema.optional(),
    resourceManagerTags: emptyMap,
  }),
});

const networkInterfaceSchema = z.strictObject({
  kind: z.string().optional(),
  name: z.string().optional(),
  network: z.string().optional(),
  subnetwork: z.string().optional(),
  accessConfigs: z
    .array(z.strictObject({ name: z.string().optional(), type: z.literal("ONE_TO_ONE_NAT").optional() }))
    .optional(),
});

/** What a template and a VM have in common. */
export const propertiesSchema = z.strictObject({
  description: z.string().optional(),
  machineType: z.string(),
  canIpForward: z.boolean().optional(),
  labels: labelsSchema.optional(),
  resourceManagerTags: emptyMap,
  metadata: metadataSchema.optional(),
  tags: z.strictObject({ items: z.array(nameSchema).optional() }).optional(),
  scheduling: schedulingSchema.optional(),
  /** Reservations themselves are not modelled: one that is named exists, and has room. */
  reservationAffinity: z
    .strictObject({
      consumeReservationType: z.enum(["ANY_RESERVATION", "NO_RESERVATION", "SPECIFIC_RESERVATION"]),
      key: z.string().optional(),
      values: z.array(z.string()).optional(),
    })
    .optional(),
  disks: z
    .array(diskSchema, "No disks are specified.")
    .refine(([first]) => first?.boot, "The first disk must be a boot disk."),
  networkInterfaces: z.array(networkInterfaceSchema, "At least one network interface is required.").min(1),
  serviceAccounts: z
    .array(z.strictObject({ email: z.string(), scopes: z.array(z.string()).optional() }))
    .optional(),
  guestAccelerators: z
    .array(z.strictObject({ acceleratorType: z.string(), acceleratorCount: z.int().positive() }))
    .optional(),
});

export const instanceSchema = propertiesSchema.extend({
  name: nameSchema,
  deletionProtection: z.boolean().optional(),
});

export type Scheduling = z.infer<typeof schedulingSchema>;
export type Metadata = z.infer<typeof metadataSchema>;
export type Properties = z.infer<typeof propertiesSchema>;
export type InstanceRequest = z.infer<typeof instanceSchema>;

/** Refuses a body in the API's own manner, naming the first field that is wrong. */
export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const result = schema.safeParse(body, { reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0];
  const steps = issue?.path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  const field = `resource${steps?.join("")}`;
  if (issue?.code === "unrecognized_keys") throw notModelled(`the field '${field}.${issue.keys[0]}'`);
  throw invalid(field, issue?.input, issue?.message ?? "");
}
