import { skusRoute } from "./billing.ts";
import { PROJECT, PROJECT_NUMBER, REGION, ZONES } from "./catalog.ts";
import { ApiError, invalid, notModelled } from "./errors.ts";
import type { Request, Route } from "./route.ts";

export interface Match extends Pick<Request, "scope" | "path" | "query"> {
  route: Route;
  projectId: string;
}

const PATH =
  /^\/compute\/v1\/projects\/([^/]+)\/((?:zones|regions)\/[^/]+|global|aggregated)\/(images\/family(?=\/)|\w+)(\/[^/]+)?(\/\w+)?$/;
const UUID = /^(?![0-]+$)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

export function matchRoute(routes: readonly Route[], method: string, url: URL): Match {
  if (`${method} ${url.pathname}` === skusRoute.pattern) {
    const query = Object.fromEntries(url.searchParams);
    return { route: skusRoute, projectId: "", scope: "global", path: url.pathname, query };
  }
  const [, projectId = "", scope = "", collection, name = "", verb = ""] = url.pathname.match(PATH) ?? [];
  const pattern = `${method} ${scope.replace(/\/.*/, "/*")}/${collection}${name && "/*"}${verb}`;
  const route = routes.find((candidate) => candidate.pattern === pattern);
  if (!route) throw notModelled(`${method} ${url.pathname}`);
  return {
    route,
    projectId,
    scope,
    path: `${scope}/${collection}${name}`,
    query: Object.fromEntries(url.searchParams),
  };
}

/** Refuses a project, a place or a parameter that does not exist here. */
export function checkAddress({ route, projectId, scope, query }: Match): void {
  if (!route.anyProject && projectId !== PROJECT && projectId !== PROJECT_NUMBER) {
    throw new ApiError(404, "notFound", `The resource 'projects/${projectId}' was not found`);
  }
  const [kind, place = ""] = scope.split("/");
  if (kind === "zones" && !ZONES.includes(place)) throw invalid("zone", place, "Unknown zone.");
  if (kind === "regions" && place !== REGION) throw invalid("region", place, "Unknown region.");
  for (const [name, value] of Object.entries(query)) {
    const cosmetic = name === "prettyPrint" || (name === "alt" && value === "json");
    if (!cosmetic && !route.parameters?.includes(name))
      throw notModelled(`the parameter '${name}' of this call`);
  }
  if (query.requestId !== undefined && !UUID.test(query.requestId)) {
    throw invalid("requestId", query.requestId, "Must be a UUID other than zero.");
  }
}
