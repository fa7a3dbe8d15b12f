// Reads NodeGroups from a file, with no API server to check them.

import { z } from "zod";
import { CLOUDS, type NodeGroup } from "../../api/node-group.ts";
import { type NodeGroupSpec, nodeGroupSpec } from "../../api/node-group-spec.ts";
import { closureOf } from "../../disruption/budget.ts";
import { scheduledAt } from "../../ledger/schedules.ts";
import { parseDuration } from "../../runtime/time.ts";
import { parseDocuments } from "../../runtime/yaml.ts";

const manifest = z.object({ metadata: z.object({ name: z.string().min(1) }), spec: nodeGroupSpec });

function unknownFields(given: unknown, parsed: unknown, path: string): string[] {
  if (typeof given !== "object" || given === null) return [];
  return Object.entries(given).flatMap(([key, value]) =>
    Object.hasOwn(Object(parsed), key)
      ? unknownFields(value, Object(parsed)[key], `${path}.${key}`)
      : `${path}.${key}`,
  );
}

/** The CRD's rules on which a plan depends. */
function brokenRule(spec: NodeGroupSpec): string | undefined {
  const { aws, replicas, autoscaling } = spec;
  if (CLOUDS.filter((cloud) => spec[cloud]).length !== 1)
    return `spec: set exactly one of ${CLOUDS.join(" and ")}`;
  if (aws && !aws.autoScalingGroup === !aws.eksNodeGroup)
    return "spec.aws: set exactly one of autoScalingGroup and eksNodeGroup";
  if (!autoscaling) return undefined;
  if (replicas !== undefined) return "spec: set replicas or autoscaling, not both";
  if (autoscaling.minSize > autoscaling.maxSize) return "spec.autoscaling: minSize must not be above maxSize";
  if (parseDuration(autoscaling.scaleDownAfter) === undefined)
    return "spec.autoscaling.scaleDownAfter: use a duration such as 90s, 10m or 1h30m";
  return scheduledAt(spec, 0).errors[0]?.replace(/\.$/, "");
}

function nodeGroupOf(object: { metadata?: { name?: unknown }; spec?: unknown }): NodeGroup {
  const refuse = (why: string): never => {
    throw new Error(`NodeGroup ${object.metadata?.name ?? "without a name"}: ${why}`);
  };
  const { data, error } = manifest.safeParse(object);
  if (!data)
    return refuse(error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; "));
  const { metadata, spec } = data;
  const group = { metadata: { ...metadata, uid: metadata.name, resourceVersion: "" }, spec };
  const [unknown] = unknownFields(object.spec, spec, "spec");
  const closure = closureOf(group, 0);
  const why = unknown ? `there is no field ${unknown}` : brokenRule(spec);
  if (why) refuse(why);
  return closure?.reason === "InvalidWindow" ? refuse(closure.why) : group;
}

/** Objects of other kinds are passed over. One that may be a mistyped NodeGroup is not. */
function isNodeGroup({ apiVersion, kind }: { apiVersion?: unknown; kind?: unknown }): boolean {
  if (kind === "NodeGroup") return true;
  if (typeof kind !== "string") throw new Error("an object has no kind: give it kind: NodeGroup");
  if (String(apiVersion).startsWith("nodetide.io/") || (!apiVersion && /nodegroup/i.test(kind)))
    throw new Error(`there is no kind "${kind}": use NodeGroup`);
  return false;
}

export function parseNodeGroups(text: string): NodeGroup[] {
  const objects = parseDocuments(text)
    .map((document) => Object(document))
    .flatMap((object) => (Array.isArray(object.items) ? object.items.map(Object) : object));
  const groups = objects.filter(isNodeGroup).map(nodeGroupOf);
  if (groups.length === 0) throw new Error("it holds no NodeGroup");
  return groups;
}
