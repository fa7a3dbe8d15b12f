import { createHash, randomBytes } from "node:crypto";
import { GCE_LABELS } from "../../api/gce-marks.ts";
import { isInManagedGroup, type Vm } from "../../cloud/gcp/resources.ts";

/** Compute Engine's labels hold fewer characters than a cluster's name; the hash keeps altered names apart. */
function labelValue(name: string): string {
  if (/^[a-z0-9_-]{1,63}$/.test(name)) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 12);
  return `${name
    .toLowerCase()
    .replace(/[^a-z0-9_-]/g, "-")
    .slice(0, 50)}-${hash}`;
}

/** The labels that make a VM one group's, and so ours to delete. */
export class Ownership {
  readonly labels: Record<string, string>;

  constructor(cluster: string, group: string) {
    this.labels = { [GCE_LABELS.cluster]: labelValue(cluster), [GCE_LABELS.group]: labelValue(group) };
  }

  get filter(): string {
    return Object.entries(this.labels)
      .map(([key, value]) => `(labels.${key} = "${value}")`)
      .join(" ");
  }

  /** A managed instance group repairs its own VMs, even if its template copies our labels. */
  covers(vm: Vm): boolean {
    return (
      Object.entries(this.labels).every(([key, value]) => vm.labels?.[key] === value) && !isInManagedGroup(vm)
    );
  }
}

// A group's name may start with a digit, and a VM's may not.
const prefixOf = (group: string): string => `${group.replace(/^(?=\d)/, "n").slice(0, 52)}-`;

/** Never one that was used before, so that no VM inherits a Node. */
export const newVmName = (group: string): string => prefixOf(group) + randomBytes(5).toString("hex");

/** A hint, and no proof of ownership. */
export const isNamedAfter = (group: string, name: string): boolean =>
  name.replace(/[0-9a-f]{10}$/, "") === prefixOf(group);
