// What nodetide writes on Compute Engine VMs and their Nodes. All of it is a stored format.

/** On the VMs of a GCP group. Compute Engine allows no dot or slash in a key. */
export const GCE_LABELS = {
  /** For people: a cluster's name can change, and two clusters can share one. */
  cluster: "nodetide-cluster",
  /** The UID of the cluster's kube-system namespace. */
  clusterUid: "nodetide-cluster-uid",
  group: "nodetide-group",
  /** The name of the instance template, which Compute Engine itself does not keep. */
  template: "nodetide-template",
  /** Its id, as a name can be reused. */
  templateId: "nodetide-template-id",
} as const;

export const GCE_METADATA = { joinToken: "nodetide-join-token" } as const;

/** On a Node: its VM's `preemptionNoticeDuration`, such as `120s`, which the metadata server does not expose. */
export const PREEMPTION_NOTICE = "nodetide.io/preemption-notice";

/** How long a preempted VM takes to shut down, at most. By default it has no notice before that. */
export const PREEMPTION_SHUTDOWN_MS = 30_000;

export const regionOfZone = (zone: string): string => zone.replace(/-[^-]+$/, "");
