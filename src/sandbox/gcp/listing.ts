import { link, ZONES } from "./catalog.ts";
import { invalid, notModelled, unavailable } from "./errors.ts";
import { parseFilter } from "./filter.ts";
import type { Request } from "./route.ts";

interface Listed {
  selfLink: string;
  creationTimestamp?: string;
  insertTime?: string;
}

const TOKEN_PREFIX = "after ";

function pageSizeOf({ query, project }: Request): number {
  const { maxResults = "0" } = query;
  if (!/^\d+$/.test(maxResults) || Number(maxResults) > 500) {
    throw invalid("maxResults", maxResults, "Must be between 0 and 500.");
  }
  return Math.min(Number(maxResults) || 500, project.settings.pageSize);
}

function cursorOf(pageToken: string): string {
  const text = Buffer.from(pageToken, "base64url").toString();
  if (!text.startsWith(TOKEN_PREFIX)) throw invalid("pageToken", pageToken, "The token is not valid.");
  return text.slice(TOKEN_PREFIX.length);
}

function pageOf<T extends Listed>(
  request: Request,
  resources: T[],
  fields: readonly string[],
): { items: T[]; nextPageToken?: string } {
  const { filter = "", orderBy, pageToken } = request.query;
  if (filter && orderBy)
    throw invalid("orderBy", orderBy, "A filter and a sort order cannot be used together.");
  const newestFirst = orderBy === "creationTimestamp desc";
  if (orderBy && orderBy !== "name" && !newestFirst) throw notModelled(`the order '${orderBy}'`);

  const keyOf = ({ selfLink, creationTimestamp, insertTime }: T): string =>
    newestFirst ? `${creationTimestamp ?? insertTime} ${selfLink}` : selfLink;
  const follows = (key: string, other: string): boolean => (newestFirst ? key < other : key > other);
  const cursor = pageToken && cursorOf(pageToken);
  const remaining = resources
    .filter(parseFilter(filter, fields))
    .filter((resource) => !cursor || follows(keyOf(resource), cursor))
    .sort((a, b) => (follows(keyOf(a), keyOf(b)) ? 1 : -1));
  const items = remaining.slice(0, pageSizeOf(request));
  const last = items.at(-1);
  if (!last || items.length === remaining.length) return { items };
  return { items, nextPageToken: Buffer.from(TOKEN_PREFIX + keyOf(last)).toString("base64url") };
}

function within<T extends Listed>(path: string, resources: Iterable<T>): T[] {
  const prefix = link(`${path}/`);
  return [...resources].filter(({ selfLink }) => selfLink.startsWith(prefix));
}

/** One page of those `resources` that are in the requested collection. An empty list is left out. */
export function listOf(
  request: Request,
  kind: string,
  resources: Iterable<Listed>,
  fields: string[],
): object {
  const { items, nextPageToken } = pageOf(request, within(request.path, resources), fields);
  return {
    kind: `compute#${kind}List`,
    selfLink: link(request.path),
    items: items.length > 0 ? items : undefined,
    nextPageToken,
  };
}

/** One page across all zones. */
export function aggregatedListOf(
  request: Request,
  kind: string,
  resources: Listed[],
  fields: string[],
): object {
  const { unreachableZones, query } = request;
  if (unreachableZones.length > 0 && query.returnPartialSuccess !== "true") throw unavailable();
  const reachable = ZONES.filter((zone) => !unreachableZones.includes(zone));
  const page = pageOf(
    request,
    reachable.flatMap((zone) => within(`zones/${zone}`, resources)),
    fields,
  );
  const scoped = (zone: string): object => {
    const items = within(`zones/${zone}`, page.items);
    if (items.length > 0) return { [`${kind}s`]: items };
    const [code, message] = reachable.includes(zone)
      ? ["NO_RESULTS_ON_PAGE", `There are no results for scope 'zones/${zone}' on this page.`]
      : ["UNREACHABLE", `The scope 'zones/${zone}' could not be reached.`];
    return { warning: { code, message, data: [{ key: "scope", value: `zones/${zone}` }] } };
  };
  return {
    kind: `compute#${kind}AggregatedList`,
    selfLink: link(request.path),
    items: Object.fromEntries(ZONES.map((zone) => [`zones/${zone}`, scoped(zone)])),
    nextPageToken: page.nextPageToken,
    unreachables: unreachableZones.length > 0 ? unreachableZones.map((zone) => `zones/${zone}`) : undefined,
  };
}
