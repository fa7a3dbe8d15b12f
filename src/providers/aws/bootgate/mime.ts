import { UsageError } from "../../../runtime/errors.ts";

/**
 * A multipart message, cut at its delimiters and no further. Nothing inside a part is decoded or
 * rewritten, so whatever it contains, nested messages included, comes out as it went in.
 */
export interface Multipart {
  /** The headers and the preamble. */
  head: string;
  boundary: string;
  /** Each starts after its `--boundary` and ends with the line break before the next. */
  parts: string[];
  /** The closing delimiter and what follows. Empty in a message that lacks one, which cloud-init allows. */
  tail: string;
}

/** The header lines of a message or a part, unfolded. */
export function headersOf(entity: string): string {
  const [headers = ""] = entity.split(/\n\r?\n/, 1);
  return headers.replace(/\r?\n[ \t]/g, " ");
}

export function isMime(text: string): boolean {
  return /^[\w-]+:/.test(text) && /^content-type:/im.test(headersOf(text));
}

export function makePart(headers: string[], body: string): string {
  return `\n${headers.join("\n")}\n\n${body}\n`;
}

export function makeMultipart(parts: string[]): Multipart {
  let boundary = "==NODETIDE==";
  const taken = new Set(parts.flatMap((part) => part.match(/==NODETIDE\d*(?===)/g) ?? []));
  for (let n = 1; taken.has(boundary.slice(0, -2)); n++) boundary = `==NODETIDE${n}==`;
  const head = `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="${boundary}"\n\n`;
  return { head, boundary, parts, tail: `--${boundary}--\n` };
}

function split(text: string, boundary: string): Multipart {
  const delimiter = `--${boundary}`;
  const pieces = [""];
  let tail = "";
  for (const line of text.split(/(?<=\n)/)) {
    const bare = line.trimEnd();
    if (tail || bare === `${delimiter}--`) tail += line;
    else if (bare === delimiter) pieces.push(line.slice(delimiter.length));
    else pieces[pieces.length - 1] += line;
  }
  const [head = "", ...parts] = pieces;
  if (parts.length === 0 && !tail) {
    throw new UsageError(`The MIME user data has no parts. Start each with the line "${delimiter}".`);
  }
  if (!/\n\r?\n/.test(head)) {
    throw new UsageError(`The MIME user data needs an empty line between its headers and "${delimiter}".`);
  }
  // Without this header cloud-init does not read the message as MIME.
  const version = /^mime-version:/im.test(headersOf(head)) ? "" : "MIME-Version: 1.0\n";
  return { head: version + head, boundary, parts, tail };
}

/** A message of one part becomes that part of a new multipart. */
export function parseMime(text: string): Multipart {
  const [contentType = ""] = /^content-type:.*/im.exec(headersOf(text)) ?? [];
  if (!/^content-type:\s*multipart\//i.test(contentType)) return makeMultipart([`\n${text}\n`]);
  const [, quoted, bare] = /;\s*boundary\s*=\s*(?:"([^"]+)"|([^\s;"]+))/i.exec(contentType) ?? [];
  const boundary = quoted ?? bare;
  if (!boundary) {
    throw new UsageError('The MIME user data names no boundary. Add ; boundary="…" to its Content-Type.');
  }
  return split(text, boundary);
}

export function formatMime({ head, boundary, parts, tail }: Multipart): string {
  return head + parts.map((part) => `--${boundary}${part}`).join("") + tail;
}
