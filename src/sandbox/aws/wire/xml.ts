import type { Reply } from "./protocol.ts";

export interface XmlStyle {
  /** The element around each item of a list. */
  item: string;
  nameOf(key: string, parent: string): string;
}

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;" };

export function toXml(value: unknown, style: XmlStyle, parent = ""): string {
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== "object" || value === null) {
    return String(value).replace(/[&<>\r]/g, (character) => ENTITIES[character] ?? "");
  }
  if (Array.isArray(value)) {
    return value.map((item) => `<${style.item}>${toXml(item, style, parent)}</${style.item}>`).join("");
  }
  let xml = "";
  for (const [key, child] of Object.entries(value)) {
    const name = style.nameOf(key, parent);
    if (child !== undefined) xml += `<${name}>${toXml(child, style, key)}</${name}>`;
  }
  return xml;
}

export function xmlReply(root: string, content: string, namespace?: string): Reply {
  const xmlns = namespace ? ` xmlns="${namespace}"` : "";
  return {
    headers: { "content-type": "text/xml;charset=UTF-8" },
    body: `<${root}${xmlns}>${content}</${root}>`,
  };
}
