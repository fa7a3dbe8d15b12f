import { z } from "zod";
import { findMachineType, link, pathOf, timestamp } from "./catalog.ts";
import { alreadyExists, found, invalid } from "./errors.ts";
import { listOf } from "./listing.ts";
import { SERVICE_ACCOUNT } from "./metadata-values.ts";
import { fingerprint, type Project, type Template } from "./project.ts";
import { LIST_PARAMETERS, type Route, WRITE_PARAMETERS } from "./route.ts";
import { resolveScheduling } from "./scheduling.ts";
import { nameSchema, type Properties, parseBody, propertiesSchema } from "./schema.ts";

const templateSchema = z.strictObject({
  name: nameSchema,
  description: z.string().optional(),
  properties: propertiesSchema,
});

const WORKERS: Properties = {
  machineType: "e2-standard-2",
  disks: [
    {
      boot: true,
      autoDelete: true,
      initializeParams: {
        sourceImage: "projects/debian-cloud/global/images/family/debian-12",
        diskSizeGb: "50",
        diskType: "pd-balanced",
      },
    },
  ],
  networkInterfaces: [{ network: link("global/networks/default") }],
  serviceAccounts: [{ email: SERVICE_ACCOUNT, scopes: ["https://www.googleapis.com/auth/cloud-platform"] }],
};

function newTemplate(project: Project, collection: string, body: unknown): Template {
  const { properties, ...rest } = parseBody(templateSchema, body);
  const type = findMachineType(properties.machineType);
  if (!type) {
    throw invalid(
      "resource.properties.machineType",
      properties.machineType,
      "Must be a machine type's name.",
    );
  }
  const diskType = properties.disks
    .map((disk) => disk.initializeParams.diskType)
    .find((t) => t?.includes("/"));
  if (diskType)
    throw invalid("resource.properties.disks", diskType, "Must be a disk type's name, not a URL.");
  const items = properties.metadata?.items;
  return {
    kind: "compute#instanceTemplate",
    id: project.newId(),
    creationTimestamp: timestamp(project.now),
    selfLink: link(`${collection}/${rest.name}`),
    ...rest,
    properties: {
      ...properties,
      scheduling: resolveScheduling(properties, type),
      metadata: { kind: "compute#metadata", fingerprint: fingerprint(items), items },
    },
  };
}

export function addWorkersTemplate(project: Project): void {
  const template = newTemplate(project, "global/instanceTemplates", { name: "workers", properties: WORKERS });
  project.templates.set(pathOf(template.selfLink), template);
}

export function findTemplate(project: Project, url: string, field: string): Template {
  const path = pathOf(url);
  if (!/(^|\/)(global|regions\/[^/]+)\/instanceTemplates\/[^/]+$/.test(path)) {
    throw invalid(field, url, "The URL is malformed.");
  }
  return found(project.templates.get(path), path);
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** RFC 7396, except that `labels` are replaced whole. */
function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isObject(patch)) return patch;
  const merged = new Map(Object.entries(isObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else merged.set(key, key === "labels" ? value : mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

/** The body of an insert in `zone`: the template, its bare type names made into URLs, then `overrides`. */
export function instantiate({ properties }: Template, zone: string, overrides: unknown): unknown {
  const inZone = (collection: string, name?: string): string | undefined =>
    name && `zones/${zone}/${collection}/${name}`;
  const located = {
    ...properties,
    machineType: inZone("machineTypes", properties.machineType),
    disks: properties.disks.map(({ initializeParams, ...disk }) => ({
      ...disk,
      initializeParams: { ...initializeParams, diskType: inZone("diskTypes", initializeParams.diskType) },
    })),
  };
  return mergePatch(located, overrides);
}

export const templateRoutes: Route[] = ["global", "regions/*"].flatMap((scope): Route[] => [
  {
    pattern: `POST ${scope}/instanceTemplates`,
    permission: "compute.instanceTemplates.create",
    parameters: WRITE_PARAMETERS,
    handle({ project, path, body, operate }) {
      const template = newTemplate(project, path, body);
      const target = pathOf(template.selfLink);
      if (project.templates.has(target)) throw alreadyExists(target);
      return operate({ type: "insert", target, targetId: template.id }, () =>
        project.templates.set(target, template),
      );
    },
  },
  {
    pattern: `GET ${scope}/instanceTemplates/*`,
    permission: "compute.instanceTemplates.get",
    handle: ({ project, path }) => found(project.templates.get(path), path),
  },
  {
    pattern: `GET ${scope}/instanceTemplates`,
    permission: "compute.instanceTemplates.list",
    parameters: LIST_PARAMETERS,
    handle: (request) =>
      listOf(request, "instanceTemplate", request.project.templates.values(), ["id", "name"]),
  },
  {
    pattern: `DELETE ${scope}/instanceTemplates/*`,
    permission: "compute.instanceTemplates.delete",
    parameters: WRITE_PARAMETERS,
    handle({ project, path, operate }) {
      const { id } = found(project.templates.get(path), path);
      return operate({ type: "delete", target: path, targetId: id }, () => project.templates.delete(path));
    },
  },
]);
