// How a service declares what it models. Parameters and results have the shapes that the SDK gives them.

import { z } from "zod";
import type { Account, Fleet } from "./account.ts";

export interface Context {
  account: Account;
  /** What a read sees, which may lag behind the account. */
  view: Fleet;
  /** The access key id. */
  caller: string;
  /** Aborts when the caller hangs up. */
  signal?: AbortSignal;
}

export interface Action {
  schema: z.ZodType<Record<string, unknown>>;
  run(params: Record<string, unknown>, context: Context): unknown;
}

/** What an IAM policy is held against. */
export interface Resource {
  arn: string;
  tags?: ReadonlyMap<string, string>;
}

export interface Service {
  actions: Record<string, Action>;
  /** Its own names for the refusals that every service has. */
  codes: Record<"invalid" | "denied" | "throttled" | "expired" | "internal", [code: string, status: number]>;
  /** Empty where the action takes only the resource `*`. */
  resourcesOf?(action: string, params: Record<string, unknown>, account: Account): Resource[];
}

export const QUERY_CODES: Service["codes"] = {
  invalid: ["ValidationError", 400],
  denied: ["AccessDenied", 403],
  throttled: ["Throttling", 400],
  expired: ["ExpiredToken", 403],
  internal: ["InternalFailure", 500],
};

export const JSON_CODES: Service["codes"] = {
  invalid: ["ValidationException", 400],
  denied: ["AccessDeniedException", 400],
  throttled: ["ThrottlingException", 400],
  expired: ["ExpiredTokenException", 400],
  internal: ["InternalException", 500],
};

export type Params<Shape extends z.ZodRawShape> = z.infer<z.ZodObject<Shape>>;

/** A parameter that `shape` does not name is refused. */
export function action<Shape extends z.ZodRawShape>(
  shape: Shape,
  run: (params: Params<Shape>, context: Context) => unknown,
): Action {
  return { schema: z.strictObject(shape), run };
}

// The Query protocol sends every value as text, and an empty list as empty text.
export const text = z.string();
export const flag = z.union([z.boolean(), z.stringbool()]);

export function int(min = 0, max = 2 ** 31 - 1): z.ZodType<number> {
  return z.preprocess(
    (value) => (typeof value === "string" && value ? Number(value) : value),
    z.int().min(min).max(max),
  );
}

export function list<Item>(item: z.ZodType<Item>, max = Number.MAX_SAFE_INTEGER): z.ZodType<Item[]> {
  return z.preprocess((value) => (value === "" ? [] : value), z.array(item).max(max));
}

export function optional<Shape extends Record<string, z.ZodType>>(
  shape: Shape,
): { [Key in keyof Shape]: z.ZodOptional<Shape[Key]> } {
  return z.object(shape).partial().shape as { [Key in keyof Shape]: z.ZodOptional<Shape[Key]> };
}

export const filters = list(z.strictObject({ Name: text, Values: list(text) }));
export type Filter = z.infer<typeof filters>[number];
