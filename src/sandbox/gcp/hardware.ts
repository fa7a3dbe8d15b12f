// Machine types and disks, as the API shows them.

import { isOffered } from "./capacity.ts";
import { lastSegment, link, MACHINE_TYPES, resourceName } from "./catalog.ts";
import { ApiError, found } from "./errors.ts";
import { listOf } from "./listing.ts";
import { LIST_PARAMETERS, type Request, type Route, WRITE_PARAMETERS } from "./route.ts";

function machineTypesIn({ project, scope }: Request): { name: string; selfLink: string }[] {
  return MACHINE_TYPES.filter((type) => isOffered(project, type, lastSegment(scope))).map((type) => ({
    kind: "compute#machineType",
    ...type,
    zone: lastSegment(scope),
    selfLink: link(`${scope}/machineTypes/${type.name}`),
  }));
}

export const hardwareRoutes: Route[] = [
  {
    pattern: "GET zones/*/machineTypes/*",
    permission: "compute.machineTypes.get",
    handle: (request) =>
      found(
        machineTypesIn(request).find(({ name }) => name === lastSegment(request.path)),
        request.path,
      ),
  },
  {
    pattern: "GET zones/*/machineTypes",
    permission: "compute.machineTypes.list",
    parameters: LIST_PARAMETERS,
    handle: (request) =>
      listOf(request, "machineType", machineTypesIn(request), ["name", "guestCpus", "memoryMb"]),
  },
  {
    pattern: "GET zones/*/disks/*",
    permission: "compute.disks.get",
    handle: ({ project, path }) => found(project.disks.get(path), path),
  },
  {
    pattern: "GET zones/*/disks",
    permission: "compute.disks.list",
    parameters: LIST_PARAMETERS,
    handle: (request) => listOf(request, "disk", request.project.disks.values(), ["id", "name", "labels"]),
  },
  {
    pattern: "DELETE zones/*/disks/*",
    permission: "compute.disks.delete",
    parameters: WRITE_PARAMETERS,
    handle({ project, path, operate }) {
      const { id, users } = found(project.disks.get(path), path);
      if (users) {
        const message = `The disk resource '${resourceName(path)}' is already being used by '${users[0]}'`;
        throw new ApiError(400, "resourceInUseByAnotherResource", message);
      }
      return operate({ type: "delete", target: path, targetId: id }, () => project.disks.delete(path));
    },
  },
];
