import type { Account } from "./account.ts";
import type { Filter } from "./action.ts";
import { AwsError, notModelled } from "./errors.ts";

interface PageRequest<Item> {
  token: string | undefined;
  size: number;
  /** Items are listed in the order of this key, so that one that comes or goes makes no other skip a page. */
  keyOf(item: Item): string;
}

export function pageOf<Item>(
  { settings }: Account,
  all: Iterable<Item>,
  { token, size, keyOf }: PageRequest<Item>,
): { items: Item[]; NextToken?: string } {
  const [, last] = /^after:(.*)$/s.exec(Buffer.from(token ?? "", "base64url").toString()) ?? [];
  if (token && last === undefined) throw new AwsError("InvalidNextToken", `The token '${token}' is invalid.`);
  const rest = [...all]
    .map((item) => ({ item, key: keyOf(item) }))
    .filter(({ key }) => last === undefined || key > last)
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const page = rest.slice(0, Math.min(size, settings.pageSize));
  const next = Buffer.from(`after:${page.at(-1)?.key}`).toString("base64url");
  return { items: page.map(({ item }) => item), NextToken: rest.length > page.length ? next : undefined };
}

/** A key that lists higher serial numbers first. */
export function newestFirst(serial: number): string {
  return String(9e15 - serial);
}

/** Matches text against patterns in which `*` and `?` are wildcards. */
export function anyOf(patterns: string[]): (value: string) => boolean {
  const exact = new Set(patterns);
  const wild = patterns
    .filter((pattern) => /[*?]/.test(pattern))
    .map((pattern) =>
      pattern
        .replace(/[^\w*?]/g, "\\$&")
        .replace(/\*+/g, ".*")
        .replaceAll("?", "."),
    )
    .map((source) => new RegExp(`^${source}$`, "s"));
  return (value) => exact.has(value) || wild.some((pattern) => pattern.test(value));
}

type Field<Item> = (item: Item) => string | undefined | Iterable<string>;

export interface Filterable<Item> {
  fields?: Record<string, Field<Item>>;
  /** Adds the filters `tag:KEY`, `tag-key` and `tag-value`. */
  tagsOf?(item: Item): ReadonlyMap<string, string>;
}

function fieldOf<Item>(name: string, { fields = {}, tagsOf }: Filterable<Item>): Field<Item> {
  if (Object.hasOwn(fields, name) && fields[name]) return fields[name];
  if (tagsOf && name === "tag-key") return (item) => tagsOf(item).keys();
  if (tagsOf && name === "tag-value") return (item) => tagsOf(item).values();
  if (tagsOf && name.startsWith("tag:")) return (item) => tagsOf(item).get(name.slice("tag:".length));
  throw notModelled(`the filter "${name}"`);
}

/** An item must pass every filter, with any one of that filter's values. */
export function filtered<Item>(
  all: Iterable<Item>,
  filters: Filter[] | undefined,
  how: Filterable<Item>,
): Item[] {
  const tests = (filters ?? []).map(({ Name, Values }) => {
    const field = fieldOf(Name, how);
    const matches = anyOf(Values);
    return (item: Item): boolean => {
      const value = field(item) ?? [];
      return typeof value === "string" ? matches(value) : [...value].some(matches);
    };
  });
  return [...all].filter((item) => tests.every((passes) => passes(item)));
}
