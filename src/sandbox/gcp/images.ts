// Images and their families. A family stands for its newest image that is not deprecated.

import { createHash } from "node:crypto";
import { z } from "zod";
import { lastSegment, link, PROJECT, PROJECT_NUMBER, pathOf, timestamp } from "./catalog.ts";
import { alreadyExists, found, invalid } from "./errors.ts";
import { listOf } from "./listing.ts";
import type { Disk, Image, Project } from "./project.ts";
import { LIST_PARAMETERS, type Route, WRITE_PARAMETERS } from "./route.ts";
import { labelsSchema, nameSchema, parseBody } from "./schema.ts";

/** An image has no content here, so its source is only kept. */
const imageSchema = z.strictObject({
  name: nameSchema,
  family: nameSchema.optional(),
  description: z.string().optional(),
  labels: labelsSchema.optional(),
  architecture: z.enum(["X86_64", "ARM64"]).optional(),
  sourceImage: z.string().optional(),
  sourceDisk: z.string().optional(),
  sourceSnapshot: z.string().optional(),
  rawDisk: z.strictObject({ source: z.string() }).optional(),
});

const deprecationSchema = z.strictObject({
  state: z.enum(["ACTIVE", "DEPRECATED", "OBSOLETE", "DELETED"]).default("ACTIVE"),
  replacement: z.string().optional(),
});

const SOURCE = /(?:^|\/)(?:projects\/([^/]+)\/)?global\/images\/(family\/)?([^/]+)$/;

const isOurs = (projectId: string): boolean => projectId === PROJECT || projectId === PROJECT_NUMBER;

/** Every image of another project exists, and each of its families has one, which never changes. */
function publicImage(projectId: string, name: string, family?: string): Image {
  const selfLink = `https://www.googleapis.com/compute/v1/projects/${projectId}/global/images/${name}`;
  const id = String(createHash("sha256").update(selfLink).digest().readBigUInt64BE() >> 1n);
  return {
    kind: "compute#image",
    id,
    name,
    family,
    selfLink,
    creationTimestamp: timestamp(0),
    status: "READY",
  };
}

function named(project: Project, projectId: string, name: string): Image | undefined {
  return isOurs(projectId) ? project.images.get(`global/images/${name}`) : publicImage(projectId, name);
}

function newestOf(project: Project, projectId: string, family: string): Image | undefined {
  if (!isOurs(projectId)) return publicImage(projectId, `${family}-v20260101`, family);
  return [...project.images.values()].findLast((image) => image.family === family && !image.deprecated);
}

/** What a new disk records. A source that nobody has created here is taken on trust, and has no id. */
export function originOf(
  project: Project,
  source: string | undefined,
): Pick<Disk, "sourceImage" | "sourceImageId"> {
  const [, projectId = PROJECT, isFamily, name = ""] = SOURCE.exec(source ?? "") ?? [];
  const image = name ? (isFamily ? newestOf : named)(project, projectId, name) : undefined;
  if (isFamily && [...project.images.values()].some(({ family }) => family === name))
    found(image, `global/images/family/${name}`);
  if (/OBSOLETE|DELETED/.test(image?.deprecated?.state ?? ""))
    throw invalid("resource.disks[0].initializeParams.sourceImage", source, "The image is obsolete.");
  return { sourceImage: image?.selfLink ?? source, sourceImageId: image?.id };
}

export const imageRoutes: Route[] = [
  {
    pattern: "POST global/images",
    permission: "compute.images.create",
    parameters: [...WRITE_PARAMETERS, "forceCreate"],
    handle({ project, path, body, operate }) {
      const given = parseBody(imageSchema, body);
      const target = `${path}/${given.name}`;
      if (project.images.has(target)) throw alreadyExists(target);
      const image: Image = {
        kind: "compute#image",
        id: project.newId(),
        selfLink: link(target),
        creationTimestamp: timestamp(project.now),
        status: "READY",
        ...given,
      };
      return operate({ type: "insert", target, targetId: image.id }, () =>
        project.images.set(pathOf(image.selfLink), image),
      );
    },
  },
  {
    pattern: "GET global/images/family/*",
    permission: "compute.images.getFromFamily",
    anyProject: true,
    handle: ({ project, projectId, path }) => found(newestOf(project, projectId, lastSegment(path)), path),
  },
  {
    pattern: "GET global/images/*",
    permission: "compute.images.get",
    anyProject: true,
    handle: ({ project, projectId, path }) => found(named(project, projectId, lastSegment(path)), path),
  },
  {
    pattern: "GET global/images",
    permission: "compute.images.list",
    parameters: LIST_PARAMETERS,
    handle: (request) =>
      listOf(request, "image", request.project.images.values(), ["id", "name", "family", "labels"]),
  },
  {
    pattern: "POST global/images/*/deprecate",
    permission: "compute.images.deprecate",
    parameters: WRITE_PARAMETERS,
    handle({ project, path, body, operate }) {
      const image = found(project.images.get(path), path);
      const status = parseBody(deprecationSchema, body ?? {});
      return operate({ type: "deprecate", target: path, targetId: image.id }, () => {
        image.deprecated = status.state === "ACTIVE" ? undefined : status;
      });
    },
  },
  {
    pattern: "DELETE global/images/*",
    permission: "compute.images.delete",
    parameters: WRITE_PARAMETERS,
    handle({ project, path, operate }) {
      const { id } = found(project.images.get(path), path);
      return operate({ type: "delete", target: path, targetId: id }, () => project.images.delete(path));
    },
  },
];
