// What nodetide writes on Compute Engine VMs. All of it is a stored format.

/** On the VMs of a GCP group. Compute Engine allows no dot or slash in a key. */
export const GCE_LABELS = {
  cluster: "nodetide-cluster",
  group: "nodetide-group",
  /** The name of the instance template, which Compute Engine itself does not keep. */
  template: "nodetide-template",
} as const;

export const GCE_METADATA = { joinToken: "nodetide-join-token" } as const;
