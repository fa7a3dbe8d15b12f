import type { IncomingMessage } from "node:http";
import { AwsError } from "../errors.ts";

type Tree = Map<string, Tree | string>;

const MAX_DEPTH = 16;

function insert(tree: Tree, [key = "", ...rest]: string[], value: string): void {
  const found = tree.get(key);
  const branch = found instanceof Map ? found : new Map();
  tree.set(key, rest.length > 0 ? branch : value);
  if (rest.length > 0) insert(branch, rest, value);
}

type ListName = (name: string) => string;

function plain(node: Tree | string, listName: ListName): unknown {
  if (typeof node === "string") return node;
  const wrapped = node.get("member") ?? node.get("entry");
  if (wrapped) return plain(wrapped, listName);
  const entries = [...node].map(([key, child]) => [key, plain(child, listName)] as const);
  if (entries.length > 0 && entries.every(([key]) => /^\d+$/.test(key))) {
    return entries.sort(([a], [b]) => Number(a) - Number(b)).map(([, value]) => value);
  }
  return Object.fromEntries(
    entries.map(([key, value]) => [Array.isArray(value) ? listName(key) : key, value]),
  );
}

/** Reads a Query request, in which `Tags.member.1.Key=a` stands for `{Tags: [{Key: "a"}]}`. */
export function decodeForm(
  request: IncomingMessage,
  body: string,
  listName: ListName = (name) => name,
): { action: string; params: unknown } {
  const form = new URLSearchParams(body || request.url?.split("?")[1]);
  const tree: Tree = new Map();
  for (const [name, value] of form) {
    const path = name.split(".");
    if (path.length > MAX_DEPTH) {
      throw new AwsError("MalformedQueryString", "A parameter is nested too deeply.");
    }
    if (name !== "Action" && name !== "Version") insert(tree, path, value);
  }
  return { action: form.get("Action") ?? "", params: plain(tree, listName) };
}
