// Gets the event out of a message's body. Anyone who may write to the queue chooses that text.

export const MAX_BODY_BYTES = 256 * 1024;
export const MAX_JSON_DEPTH = 32;
/** SNS wraps a message once, and a topic that is fed from another wraps it again. */
const MAX_WRAPPINGS = 2;

/** The message is not one of AWS's. The text says why, and never quotes it. */
export class Unreadable extends Error {}

function depthOf(json: string): number {
  let depth = 0;
  let deepest = 0;
  let quoted = false;
  for (let at = 0; at < json.length; at++) {
    const character = json.charAt(at);
    if (character === '"') quoted = !quoted;
    else if (quoted) at += Number(character === "\\");
    else if ("[{".includes(character)) deepest = Math.max(deepest, ++depth);
    else if ("]}".includes(character)) depth--;
  }
  return deepest;
}

function parseObject(json: string): Record<string, unknown> {
  if (depthOf(json) > MAX_JSON_DEPTH) throw new Unreadable(`it is nested more than ${MAX_JSON_DEPTH} deep`);
  try {
    return Object(JSON.parse(json));
  } catch {
    throw new Unreadable("it is not JSON");
  }
}

export function unwrap(body: string): Record<string, unknown> {
  if (Buffer.byteLength(body) > MAX_BODY_BYTES)
    throw new Unreadable(`it is larger than ${MAX_BODY_BYTES / 1024} KiB`);
  let event = parseObject(body);
  for (let wrappings = 1; typeof event.Message === "string"; wrappings++) {
    if (wrappings > MAX_WRAPPINGS) throw new Unreadable(`it is wrapped more than ${MAX_WRAPPINGS} times`);
    event = parseObject(event.Message);
  }
  return event;
}
