// Labels that Kubernetes and its drivers put on a Node.

export const HOSTNAME = "kubernetes.io/hostname";
export const INSTANCE_TYPE = "node.kubernetes.io/instance-type";
export const ZONE = "topology.kubernetes.io/zone";
export const LEGACY_ZONE = "failure-domain.beta.kubernetes.io/zone";

/** Volumes select on the label that the cloud's disk driver adds once it runs on the node. */
export const DISK_ZONE = { aws: "topology.ebs.csi.aws.com/zone", gcp: "topology.gke.io/zone" } as const;

export const zoneOf = (labels: Record<string, string> = {}): string =>
  labels[ZONE] ?? labels[LEGACY_ZONE] ?? "";
