import { LABELS } from "../api/marks.ts";
import type { Node, Taint } from "../api/objects.ts";
import { HOSTNAME, OS } from "../api/well-known-labels.ts";
import { isNodeReady } from "../inventory/inventory.ts";
import { MINUTE } from "../runtime/time.ts";
import { AUTOSCALER_PREFIX } from "./annotations.ts";
import { amountsOf } from "./resources.ts";
import type { NodeTemplate } from "./types.ts";

/** Labels and devices arrive, and taints are removed, for a while after a node is Ready. */
export const SETTLING_MS = 2 * MINUTE;

const HANDLER_PREFIX = "aws-node-termination-handler/";

const INSTANCE_LABELS = new Set([
  HOSTNAME,
  LABELS.instanceId,
  LABELS.eksctlInstanceId,
  "node.kubernetes.io/exclude-from-external-load-balancers",
]);

/** Taints that something on the node removes once it has set the node up. */
const STARTUP_TAINTS = [
  `startup-taint.${AUTOSCALER_PREFIX}`,
  `ignore-taint.${AUTOSCALER_PREFIX}`,
  "node.cloudprovider.kubernetes.io/uninitialized",
  "node.kubernetes.io/not-ready",
  "node.kubernetes.io/network-unavailable",
  "node.cluster.x-k8s.io/uninitialized",
  "karpenter.sh/unregistered",
];

const TRANSIENT_TAINTS = [
  "nodetide.io/",
  HANDLER_PREFIX,
  "node.kubernetes.io/",
  "node.cloudprovider.kubernetes.io/",
  "cloud.google.com/impending-node-termination",
  "karpenter.sh/disrupted",
  "karpenter.sh/disruption",
  "NodeWithImpairedVolumes",
  "ToBeDeletedByClusterAutoscaler",
  "DeletionCandidateOfClusterAutoscaler",
  `status-taint.${AUTOSCALER_PREFIX}`,
];

/** Cilium and the AWS CSI drivers all name theirs `…/agent-not-ready`. */
export const isStartupTaint = ({ key }: Taint): boolean =>
  key.endsWith("/agent-not-ready") || STARTUP_TAINTS.some((prefix) => key.startsWith(prefix));

export const isLastingTaint = (taint: Taint): boolean =>
  !isStartupTaint(taint) && !TRANSIENT_TAINTS.some((prefix) => taint.key.startsWith(prefix));

/** A device plugin's resources have a domain. They alone come late. */
export const isDevice = (resource: string): boolean => resource.includes("/");

/** What another machine of the same group and zone will look like. */
export function templateFromNode(node: Node): NodeTemplate {
  const labels = Object.entries(node.metadata.labels ?? {});
  return {
    labels: Object.fromEntries(
      labels.filter(([key]) => !INSTANCE_LABELS.has(key) && !key.startsWith(HANDLER_PREFIX)),
    ),
    taints: (node.spec?.taints ?? []).filter(isLastingTaint).map(({ timeAdded: _, ...taint }) => taint),
    allocatable: { ...node.status?.allocatable },
  };
}

/** Ready, but a start-up taint remains, or a device that the template has is not there yet. */
export function isStarting(node: Node, template: NodeTemplate | undefined): boolean {
  if (!isNodeReady(node)) return false;
  if (node.spec?.taints?.some(isStartupTaint)) return true;
  // A template that is wrong about the system says nothing of this node's devices.
  const [expected, actual] = [template?.labels[OS], node.metadata.labels?.[OS]];
  if (expected && actual && expected !== actual) return false;
  const devices = [...amountsOf(template?.allocatable)].filter(([name, count]) => isDevice(name) && count);
  if (devices.length === 0) return false;
  const present = amountsOf(node.status?.allocatable);
  return devices.some(([name]) => !present.get(name));
}
