import { z } from "zod";
import { COUNTED_PHASES } from "./node-group.ts";
import { nodeGroupSpec, rules } from "./node-group-spec.ts";

const condition = z.object({
  type: z.string().describe("What the condition is about, such as Ready."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether it holds."),
  reason: z.string().describe("The cause in one stable word, for programs."),
  message: z.string().describe("The cause and the fix, for people."),
  lastTransitionTime: z.string().meta({ description: "When its status last changed.", format: "date-time" }),
  observedGeneration: z.int().optional().describe("The generation that it was judged from."),
});

const status = z
  .object({
    observedGeneration: z.int().describe("The generation that this status describes."),
    replicas: z.int().describe("Machines in service or on their way."),
    targetSize: z.int().describe("The size that the group is heading for."),
    hourlyCost: z
      .string()
      .describe(
        "US dollars an hour for the running machines, at list prices or those of --prices. Absent where a price is unknown.",
      ),
    outdated: z
      .int()
      .describe("Machines in service that were made from another template version than the group's."),
    ...Object.fromEntries(
      COUNTED_PHASES.map((phase) => [phase.toLowerCase(), z.int().describe(`Machines in phase ${phase}.`)]),
    ),
    conditions: z.array(condition).meta({
      description:
        "Ready is false when another is, unless that one only warns. Messages name the cause and the fix.",
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["type"],
    }),
  })
  .partial()
  .meta({
    description: "Also holds the controller's ledger.",
    // Helm does not upgrade CRDs, and an older schema must never prune a newer controller's ledger.
    "x-kubernetes-preserve-unknown-fields": true,
  });

const nodeGroup = z
  .object({
    apiVersion: z.string().optional(),
    kind: z.string().optional(),
    spec: nodeGroupSpec,
    status: status.optional(),
  })
  .meta({
    description: "A group of machines that nodetide keeps in step with their Nodes.",
    ...rules([
      "size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",
      "metadata.name becomes a label value: use at most 63 characters and no dots",
    ]),
  });

/** The NodeGroup schema in the structural subset of OpenAPI that Kubernetes takes. */
export function nodeGroupSchema(): object {
  const { $schema: _, ...schema } = z.toJSONSchema(nodeGroup, {
    target: "openapi-3.0",
    io: "input",
    override({ jsonSchema }) {
      delete jsonSchema.propertyNames;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  return schema;
}

export function nodeGroupCrd(): object {
  const column = (name: string, type: string, jsonPath: string, priority?: number): object => ({
    name,
    type,
    jsonPath,
    priority,
  });
  const ready = '.status.conditions[?(@.type=="Ready")]';
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "nodegroups.nodetide.io" },
    spec: {
      group: "nodetide.io",
      scope: "Cluster",
      names: {
        kind: "NodeGroup",
        listKind: "NodeGroupList",
        plural: "nodegroups",
        singular: "nodegroup",
        shortNames: ["ng"],
      },
      versions: [
        {
          name: "v1alpha1",
          served: true,
          storage: true,
          subresources: {
            status: {},
            scale: { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" },
          },
          additionalPrinterColumns: [
            column("Target", "integer", ".status.targetSize"),
            ...COUNTED_PHASES.map((phase) => column(phase, "integer", `.status.${phase.toLowerCase()}`)),
            column("Outdated", "integer", ".status.outdated"),
            column("Status", "string", `${ready}.reason`),
            column("Age", "date", ".metadata.creationTimestamp"),
            column("USD/h", "string", ".status.hourlyCost", 1),
            column("Message", "string", `${ready}.message`, 1),
          ],
          schema: { openAPIV3Schema: nodeGroupSchema() },
        },
      ],
    },
  };
}
