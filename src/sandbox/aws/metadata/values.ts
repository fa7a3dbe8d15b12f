import { HOUR } from "../../../runtime/time.ts";
import { ACCOUNT_ID, REGION, zoneIdOf } from "../catalog.ts";
import { hostnameOf, type Instance, type Maintenance } from "../ec2/instance.ts";

/** `2026-01-02T15:04:05Z` */
export function wholeSeconds(date: Date): string {
  return date.toISOString().replace(/\.\d+/, "");
}

/** `2 Jan 2026 09:00:43 GMT` */
function eventTime(ms: number): string {
  return new Date(ms).toUTCString().replace(/^\w+, 0?/, "");
}

const DESCRIPTION_PREFIXES = { active: "", completed: "[Completed] ", canceled: "[Canceled] " };

function describeMaintenance({ id, code, notBefore, state }: Maintenance): object {
  return {
    NotBefore: eventTime(notBefore.getTime()),
    Code: code,
    Description: `${DESCRIPTION_PREFIXES[state]}scheduled ${code.split("-")[1]}`,
    EventId: id,
    NotAfter: eventTime(notBefore.getTime() + 2 * HOUR),
    State: state,
  };
}

function metaData(instance: Instance): Record<string, string | undefined> {
  const { data, reclaimAt, rebalanceAdvisedAt } = instance;
  const tags = data.MetadataOptions?.InstanceMetadataTags === "enabled" ? [...instance.tags] : [];
  return {
    "ami-id": data.ImageId,
    "autoscaling/target-lifecycle-state": instance.targetLifecycleState,
    "events/maintenance/scheduled": JSON.stringify(instance.maintenance.map(describeMaintenance)),
    "events/recommendations/rebalance":
      rebalanceAdvisedAt && JSON.stringify({ noticeTime: wholeSeconds(rebalanceAdvisedAt) }),
    hostname: hostnameOf(instance),
    "instance-id": instance.id,
    "instance-life-cycle": instance.spot ? "spot" : "on-demand",
    "instance-type": instance.type.name,
    "local-hostname": hostnameOf(instance),
    "local-ipv4": instance.privateIp,
    "placement/availability-zone": instance.zone,
    "placement/availability-zone-id": zoneIdOf(instance.zone),
    "placement/region": REGION,
    "services/domain": "amazonaws.com",
    "services/partition": "aws",
    "spot/instance-action":
      reclaimAt && JSON.stringify({ action: "terminate", time: wholeSeconds(reclaimAt) }),
    "spot/termination-time": reclaimAt && wholeSeconds(reclaimAt),
    ...Object.fromEntries(tags.map(([key, value]) => [`tags/instance/${key}`, value])),
  };
}

function identityDocument({ id, type, zone, data, privateIp, launchedAt }: Instance): string {
  const document = {
    accountId: ACCOUNT_ID,
    architecture: type.architecture,
    availabilityZone: zone,
    imageId: data.ImageId,
    instanceId: id,
    instanceType: type.name,
    pendingTime: wholeSeconds(launchedAt),
    privateIp,
    region: REGION,
    version: "2017-09-30",
  };
  return JSON.stringify(document, undefined, 2);
}

/** The value at a path, or the listing of a folder. Undefined is a 404. */
export function metadataAt(instance: Instance, path: string): string | Buffer | undefined {
  if (path === "/latest/dynamic/instance-identity/document") return identityDocument(instance);
  if (path === "/latest/user-data") {
    return instance.data.UserData && Buffer.from(instance.data.UserData, "base64");
  }
  const match = /^\/latest\/meta-data(?:\/(.*?))?\/?$/.exec(path);
  if (!match) return undefined;
  const [, key = ""] = match;
  const values = metaData(instance);
  if (Object.hasOwn(values, key)) return values[key];
  const folder = key && `${key}/`;
  const children = Object.keys(values)
    .filter((name) => name.startsWith(folder) && values[name] !== undefined)
    .map((name) => name.slice(folder.length).replace(/\/.*/, "/"));
  return [...new Set(children)].join("\n") || undefined;
}
