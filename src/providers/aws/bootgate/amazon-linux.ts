import { isCollection, isPair, parseAllDocuments } from "yaml";
import { UsageError } from "../../../runtime/errors.ts";
import { GATE_UNIT, inspectUserData } from "./detect.ts";
import { installer } from "./installer.ts";
import { formatMime, headersOf, isMime, type Multipart, makeMultipart, makePart, parseMime } from "./mime.ts";
import { refuseDeepNesting } from "./nesting.ts";
import { imagesIn } from "./pre-pull.ts";

export type AmazonLinux = "al2023" | "al2";

/** How cloud-init tells a document's type. A longer beginning stands before a shorter one. */
const TYPES = [
  ["#!", "text/x-shellscript"],
  ["#cloud-config-archive", "text/cloud-config-archive"],
  ["#cloud-config-jsonp", "text/cloud-config-jsonp"],
  ["#cloud-config", "text/cloud-config"],
  ["#cloud-boothook", "text/cloud-boothook"],
  ["#include-once", "text/x-include-once-url"],
  ["#include", "text/x-include-url"],
  ["#part-handler", "text/part-handler"],
  ["## template: jinja", "text/jinja2"],
] as const;
const NODE_CONFIG = /\bapiVersion["']?\s*:\s*["']?node\.eks\.aws\//;
const GATE_HEADER = `Content-Disposition: attachment; filename="${GATE_UNIT}"`;

function cloudInitPart(type: string, document: string): string {
  const header = `Content-Type: ${type}; charset="utf-8"`;
  if (/^\p{ASCII}*$/u.test(document)) return makePart([header], document);
  // The cloud-init of Amazon Linux garbles other characters in a part that is not encoded.
  const lines = Buffer.from(document).toString("base64").replace(/.{76}/g, "$&\n");
  return makePart([header, "Content-Transfer-Encoding: base64"], lines);
}

const itemsOf = (node: unknown): unknown[] =>
  isCollection(node) ? node.items.flatMap((item) => (isPair(item) ? [item.key, item.value] : [item])) : [];

function nodeConfigPart(text: string): string {
  const documents = parseAllDocuments(text, { uniqueKeys: false, prettyErrors: false });
  for (const { contents } of documents) refuseDeepNesting(contents, itemsOf);
  // Also catches a script that writes a NodeConfig and has lost its first line.
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) {
    const line = text.slice(0, error.pos[0]).split("\n").length;
    throw new UsageError(`Line ${line}: the NodeConfig is not valid YAML: ${error.message}.`);
  }
  return makePart(["Content-Type: application/node.eks.aws"], text);
}

function asMultipart(text: string, os: AmazonLinux): Multipart {
  const document = text.trimStart();
  if (!document) return makeMultipart([]);
  const [, type] = TYPES.find(([start]) => document.toLowerCase().startsWith(start)) ?? [];
  if (type) return makeMultipart([cloudInitPart(type, document)]);
  if (isMime(document)) return parseMime(document);
  if (inspectUserData(text).bottlerocket) {
    throw new UsageError("The user data is Bottlerocket's TOML. Use --os bottlerocket.");
  }
  if (!NODE_CONFIG.test(text)) {
    throw new UsageError(
      'The user data is of no known kind. Start a script with "#!/bin/bash", cloud-config with "#cloud-config", ' +
        'MIME with its headers, and a NodeConfig with "apiVersion: node.eks.aws/v1alpha1".',
    );
  }
  if (os === "al2")
    throw new UsageError("The user data is a NodeConfig, which AL2 ignores. Use --os al2023.");
  return makeMultipart([nodeConfigPart(text)]);
}

const isGate = (part: string): boolean => headersOf(part).includes(GATE_HEADER);

/** Replaces a gate that is already there. With no `images`, that gate's images are kept. */
export function gateAmazonLinux(text: string, os: AmazonLinux, images: string[]): string {
  const message = asMultipart(text, os);
  const script = installer(images.length > 0 ? images : imagesIn(message.parts.find(isGate) ?? ""));
  // A boothook runs on every boot, and before any script, runcmd or nodeadm can ask for the kubelet.
  const gate = makePart(['Content-Type: text/cloud-boothook; charset="us-ascii"', GATE_HEADER], script);
  return formatMime({ ...message, parts: [gate, ...message.parts.filter((part) => !isGate(part))] });
}
