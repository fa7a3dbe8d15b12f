import { LABELS } from "../../../api/marks.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import { shortHash } from "../../../runtime/hash.ts";
import type { Aws } from "../client/clients.ts";
import { confirmedEks, type FoundGroup } from "../client/discovery.ts";
import type { EksName } from "../client/eks-node-group.ts";

/** What a NodeGroup's `spec.aws` points at. */
export interface Target {
  autoScalingGroup?: string;
  eksNodeGroup?: EksName;
}

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export async function targetOf(aws: Aws, found: FoundGroup): Promise<Target> {
  const eksNodeGroup = await confirmedEks(aws, found);
  return eksNodeGroup ? { eksNodeGroup } : { autoScalingGroup: found.name };
}

/** The names that a discovered group may take, best first: its own, then one that no other group can have. */
export function namesFor({ autoScalingGroup = "", eksNodeGroup }: Target): string[] {
  const own = eksNodeGroup?.name ?? autoScalingGroup;
  const unique = eksNodeGroup ? `eks:${eksNodeGroup.cluster}:${own}` : own;
  const hash = shortHash(unique, 8);
  const words = own.toLowerCase().match(/[a-z0-9]+/g) ?? ["group"];
  const hashed = `${words.join("-").slice(0, 54).replace(/-$/, "")}-${hash}`;
  return DNS_LABEL.test(own) ? [own, hashed] : [hashed];
}

export const isLabelled = ({ metadata }: NodeGroup): boolean =>
  metadata.labels?.[LABELS.discovered] !== undefined;

/** The label alone proves nothing: it survives a copy, and a user's `kubectl apply` under the same name. */
export function isOurs(group: NodeGroup): boolean {
  const { name, annotations = {}, managedFields = [] } = group.metadata;
  const applied = LAST_APPLIED in annotations || managedFields.some(({ operation }) => operation === "Apply");
  return (
    isLabelled(group) && !applied && group.spec.aws !== undefined && namesFor(group.spec.aws).includes(name)
  );
}

export function claims({ spec, status }: NodeGroup, { name, eks }: FoundGroup): boolean {
  const { autoScalingGroup, eksNodeGroup } = spec.aws ?? {};
  if (!eksNodeGroup) return autoScalingGroup === name;
  if (status?.cloudGroup !== undefined && status.cloudGroup === name) return true;
  return eksNodeGroup.cluster === eks?.cluster && eksNodeGroup.name === eks.name;
}
