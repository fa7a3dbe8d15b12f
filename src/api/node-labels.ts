import { regionOfZone } from "./gce-marks.ts";
import { LABELS } from "./marks.ts";
import type { Node } from "./objects.ts";
import { type ProviderId, parseProviderId } from "./provider-id.ts";
import { REGION, ZONE } from "./well-known-labels.ts";

/** What is known of a Node's machine. A fact that is left out changes no label. */
export interface MachineFacts {
  cloud: ProviderId["cloud"];
  /** The EC2 instance id, or the GCE instance name. */
  id: string;
  /** `spot`, `on-demand`, or the cloud's name for another kind. */
  lifecycle?: string;
  /** Null: known to be in no NodeGroup. */
  nodeGroup?: string | null;
}

export interface LabelOptions {
  eksctl?: boolean;
}

const LABEL_VALUE = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;

/** What a cloud controller sets, where the cluster has one. Pods that spread over zones avoid a Node without. */
function topologyOf(node: Node): [string, string][] {
  const vm = parseProviderId(node.spec?.providerID);
  if (vm?.cloud !== "gcp") return [];
  return [
    [ZONE, vm.zone],
    [REGION, regionOfZone(vm.zone)],
  ];
}

/** A merge patch for `metadata.labels`, where null removes. Empty when the Node is right as it is. */
export function labelChanges(
  node: Node,
  { cloud, id, lifecycle, nodeGroup }: MachineFacts,
  { eksctl = true }: LabelOptions = {},
): Record<string, string | null> {
  const labels = node.metadata.labels ?? {};
  const wanted = new Map([
    [LABELS.instanceId as string, id as string | null | undefined],
    [LABELS.lifecycle, lifecycle],
    [LABELS.nodeGroup, nodeGroup],
    ...topologyOf(node).filter(([key]) => !(key in labels)),
  ]);
  // eksctl's own boot script may have set these, and then they are not ours to change.
  if (cloud === "aws" && eksctl) {
    if (!(LABELS.eksctlInstanceId in labels)) wanted.set(LABELS.eksctlInstanceId, id);
    if (!(LABELS.eksctlLifecycle in labels)) wanted.set(LABELS.eksctlLifecycle, lifecycle);
  }
  const changes: Record<string, string | null> = {};
  for (const [key, value] of wanted) {
    if (value === undefined || value === (labels[key] ?? null)) continue;
    // One bad value would fail the whole patch.
    if (value === null || LABEL_VALUE.test(value)) changes[key] = value;
  }
  return changes;
}
