import type { NodeTemplate } from "../api/node-group.ts";
import { HOSTNAME } from "../api/well-known-labels.ts";

/** The Node on which cluster-autoscaler tries pending pods while a group has no real one. */
export function templateNode(group: string, { labels, taints, allocatable }: NodeTemplate): object {
  const name = `template-${group}`.slice(0, 63).replace(/-+$/, "");
  const resources = Object.fromEntries(Object.entries(allocatable).map(([key, text]) => [key, { text }]));
  return {
    metadata: { name, labels: { ...labels, [HOSTNAME]: name } },
    spec: { taints },
    status: { capacity: resources, allocatable: resources, conditions: [{ type: "Ready", status: "True" }] },
  };
}
