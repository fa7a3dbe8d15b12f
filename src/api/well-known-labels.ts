// Labels that Kubernetes and its drivers put on a Node.

export const HOSTNAME = "kubernetes.io/hostname";
export const INSTANCE_TYPE = "node.kubernetes.io/instance-type";
export const OS = "kubernetes.io/os";
export const ARCHITECTURE = "kubernetes.io/arch";
export const REGION = "topology.kubernetes.io/region";
export const ZONE = "topology.kubernetes.io/zone";
export const LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone";
/** AWS's name for a zone that is the same in every account. */
export const ZONE_ID = "topology.k8s.aws/zone-id";

/** These follow from the instance type. */
export const INSTANCE_TYPE_LABELS = [
  INSTANCE_TYPE,
  ARCHITECTURE,
  "beta.kubernetes.io/instance-type",
  "beta.kubernetes.io/arch",
];

export const zoneOf = (labels: Record<string, string> = {}): string =>
  labels[ZONE] ?? labels[LEGACY_ZONE] ?? "";
