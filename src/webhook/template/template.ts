import { check } from "./check.ts";
import { execute } from "./execute.ts";
import { MAX_SOURCE_BYTES } from "./limits.ts";
import { parse } from "./parser.ts";
import { TemplateError } from "./syntax.ts";
import type { Struct } from "./values.ts";

export type Template = (data: Struct) => string;

function located<T>(source: string, run: () => T): T {
  try {
    return run();
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    const lines = source.slice(0, error.at).split("\n");
    const column = [...(lines.at(-1) ?? "")].length + 1;
    throw new Error(`line ${lines.length}, column ${column}: ${error.message}`);
  }
}

/**
 * Compiles a Go text/template for data with the fields of `shape`. Where the output is JSON, values are
 * escaped for it. This and the template it returns throw errors that begin with a line and a column.
 */
export function compileTemplate(source: string, shape: Struct): Template {
  if (Buffer.byteLength(source) > MAX_SOURCE_BYTES) {
    throw new Error(`the template is larger than ${MAX_SOURCE_BYTES / 1024} KiB`);
  }
  const program = located(source, () => parse(source));
  located(source, () => check(program, shape));
  return (data) => located(source, () => execute(program, data));
}
