import { parseAllDocuments, type SchemaOptions } from "yaml";
import { shortened } from "./words.ts";

/** The values of a YAML or JSON file's documents, the empty ones aside. An error quotes its line. */
export function parseDocuments(text: string, options?: SchemaOptions): unknown[] {
  const lines = text.split(/\r\n?|\n/);
  return parseAllDocuments(lines.join("\n"), options).flatMap((document) => {
    const [problem] = document.errors;
    if (!problem) return [document.toJS()].filter(Boolean);
    const line = shortened(lines[(problem.linePos?.[0].line ?? 0) - 1] ?? "", 80);
    // A space that is none, as from a web page, has to be seen.
    const quoted = JSON.stringify(line).replaceAll("\u00a0", "<no-break space>");
    throw new Error(`it is not YAML or JSON: ${problem.message.replace(/:?\n.*/s, "")}: ${quoted}`);
  });
}
