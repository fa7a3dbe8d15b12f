import { BUILTINS } from "./builtins.ts";
import { COLLECTIONS } from "./collections.ts";
import { DATES } from "./dates.ts";
import { ENCODINGS } from "./encodings.ts";
import { NUMBERS } from "./numbers.ts";
import { PATTERNS } from "./patterns.ts";
import type { TemplateFunction } from "./signature.ts";
import { STRINGS } from "./strings.ts";

export const FUNCTIONS: ReadonlyMap<string, TemplateFunction> = new Map(
  [BUILTINS, STRINGS, PATTERNS, COLLECTIONS, NUMBERS, DATES, ENCODINGS].flatMap((group) =>
    Object.entries(group),
  ),
);
