import { nodeGroupSchema } from "../src/api/crd.ts";
import { code, prose, table } from "./generate-markdown.ts";

interface Schema {
  /** Absent for a quantity, which is an integer or a string. */
  type?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  required?: string[];
  properties?: Record<string, Schema>;
  items?: Schema;
  additionalProperties?: Schema;
  minimum?: number;
  maximum?: number;
  "x-kubernetes-validations"?: { message: string }[];
}

const INTRODUCTION = `# NodeGroup

\`apiVersion: nodetide.io/v1alpha1\`, \`kind: NodeGroup\`, short name \`ng\`. It is cluster-scoped, and its name is a DNS
label. \`kubectl scale\` sets \`spec.replicas\`. The API server checks the types and rules below at \`kubectl apply\`.`;

function typeOf({ type, enum: choices, items, additionalProperties, minimum, maximum }: Schema): string {
  if (choices) return choices.map(code).join(", ");
  if (items) return `list of ${typeOf(items)}s`;
  if (additionalProperties) return `map of ${typeOf(additionalProperties).replace(/y$/, "ie")}s`;
  if (!type) return "quantity";
  return minimum === undefined || minimum < 0 ? type : `${type}, ${minimum} to ${maximum}`;
}

/** A section for the object at `path`, then one for each object within it. */
function sections(path: string, { properties, required = [], items, ...schema }: Schema): string[] {
  if (items) return sections(`${path}[]`, items);
  if (!properties) return [];
  const fields = Object.entries(properties);
  const rows = fields.map(([name, field]) => [
    code(name),
    typeOf(field),
    required.includes(name) ? "required" : code(field.default?.toString()),
    prose(field.description),
  ]);
  const rulesOf = (owner?: Partial<Schema>, lead = ""): string[] =>
    (owner?.["x-kubernetes-validations"] ?? []).map(({ message }) => `- ${lead}${prose(message)}`);
  const leaves = fields.filter(([, field]) => !field.properties);
  const rules = [
    ...rulesOf(schema),
    ...leaves.flatMap(([name, field]) => rulesOf(field.items ?? field, `${code(name)}: `)),
  ];
  return [
    `## ${code(path)}`,
    ...(schema.description ? [prose(schema.description)] : []),
    table(["Field", "Type", "Default", "Meaning"], rows),
    ...(rules.length > 0 ? ["Rules, in the words of the refusal:", rules.join("\n")] : []),
    ...fields.flatMap(([name, field]) => sections(`${path}.${name}`, field)),
  ];
}

export function nodeGroupReference(): string {
  const parts = Object.entries((nodeGroupSchema() as Schema).properties ?? {});
  return `${[INTRODUCTION, ...parts.flatMap(([name, part]) => sections(name, part))].join("\n\n")}\n`;
}
