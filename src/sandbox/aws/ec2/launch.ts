import type { Account } from "../account.ts";
import { INSTANCE_TYPES, ZONES } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { resolveImage } from "../ssm.ts";
import { isOverTagLimit, MAX_TAGS } from "../tags.ts";
import { hibernationProblem } from "./images.ts";
import type { Instance } from "./instance.ts";
import { type LaunchData, tagsFor } from "./launch-data.ts";
import { boot } from "./power.ts";

export interface LaunchRequest extends Pick<Instance, "registration" | "bare"> {
  data: LaunchData;
  zone: string;
  /** These win over the tags in `data`. */
  tags?: Iterable<[string, string]>;
  reservationId?: string;
}

type Pool = Pick<Instance, "type" | "zone" | "spot">;

export const SOLD_OUT = "InsufficientInstanceCapacity";

export function isSoldOut({ settings }: Account, { type, zone, spot }: Pool): boolean {
  const market = spot ? "spot" : "on-demand";
  return settings.stockOuts.some(
    (out) =>
      (out.zone ?? zone) === zone &&
      (out.instanceType ?? type.name) === type.name &&
      (out.market ?? market) === market,
  );
}

export function checkCapacity(account: Account, { type, zone, spot }: Pool): void {
  if (isSoldOut(account, { type, zone, spot })) {
    const message = spot
      ? "There is no Spot capacity available that matches your request."
      : `We currently do not have sufficient ${type.name} capacity in the Availability Zone you requested (${zone}).`;
    throw new AwsError(SOLD_OUT, message, 500);
  }
  roomFor(account, 1);
}

/** How many more instances the quota allows. Throws if that is fewer than `needed`. */
export function roomFor({ instances, settings: { instanceQuota } }: Account, needed: number): number {
  if (instanceQuota === undefined) return Number.POSITIVE_INFINITY;
  const running = [...instances.values()].filter(
    ({ state }) => state === "pending" || state === "running",
  ).length;
  const room = Math.max(0, instanceQuota - running);
  if (room >= needed) return room;
  throw new AwsError(
    "InstanceLimitExceeded",
    `${running} instance(s) are already running. Your quota allows for ${room} more running instance(s).`,
  );
}

/** Holds the keys that an instance would have against EC2's limits. */
export function checkInstanceTags(data: LaunchData, keys: string[]): void {
  if (isOverTagLimit(keys)) {
    throw new AwsError(
      "TagLimitExceeded",
      `The maximum number of tags for a resource (${MAX_TAGS}) has been reached.`,
    );
  }
  if (data.MetadataOptions?.InstanceMetadataTags !== "enabled") return;
  const bad = keys.find((key) => !/^[\w+=,.@:-]+$/.test(key) || [".", "..", "_index"].includes(key));
  if (bad === undefined) return;
  throw new AwsError(
    "InvalidParameterValue",
    `'${bad}' is not a valid tag key. Tag keys must match pattern ([0-9a-zA-Z\\-_+=,.@:]{1,255}), and must not be a reserved name ('.', '..', '_index')`,
  );
}

/** A bare instance is running at once. */
export function launch(account: Account, request: LaunchRequest): Instance {
  const { zone, registration, bare } = request;
  const MetadataOptions = { ...account.metadataDefaults, ...request.data.MetadataOptions };
  const data = { ...request.data, ImageId: resolveImage(account, request.data.ImageId), MetadataOptions };
  const type = INSTANCE_TYPES.get(data.InstanceType ?? "");
  if (!type) {
    throw new AwsError("InvalidParameterValue", `Invalid value '${data.InstanceType}' for InstanceType.`);
  }
  if (!data.ImageId) throw new AwsError("MissingParameter", "The request must contain the parameter ImageId");
  if (!ZONES.some((known) => known === zone)) {
    throw new AwsError("InvalidParameterValue", `Invalid availability zone: [${zone}]`);
  }
  const unfit = data.HibernationOptions?.Configured && hibernationProblem(account, type, data);
  if (unfit) throw new AwsError("UnsupportedHibernationConfiguration", unfit);
  const instance: Instance = {
    id: account.newId("i"),
    reservationId: request.reservationId ?? account.newId("r"),
    type,
    zone,
    privateIp: account.newAddress(),
    spot: data.InstanceMarketOptions !== undefined,
    data,
    tags: new Map([...tagsFor("instance", data.TagSpecifications), ...(request.tags ?? [])]),
    registration,
    bare,
    state: bare ? "running" : "pending",
    launchedAt: account.date(),
    bootedAt: bare ? account.now() : undefined,
    powerEpoch: 0,
    maintenance: [],
  };
  checkInstanceTags(data, [...instance.tags.keys()]);
  checkCapacity(account, instance);
  account.instances.set(instance.id, instance);
  if (!bare) boot(account, instance, account.options.bootSeconds);
  return instance;
}
