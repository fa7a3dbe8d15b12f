import { randomBytes } from "node:crypto";
import { GCE_LABELS } from "../../../api/gce-marks.ts";
import { LABELS } from "../../../api/marks.ts";
import type { Node } from "../../../api/objects.ts";
import { shortHash } from "../../../runtime/hash.ts";
import { MINUTE } from "../../../runtime/time.ts";
import { isInManagedGroup, type Vm } from "../client/resources.ts";

const CLOCK_SKEW_MS = MINUTE;

/** Compute Engine's labels hold fewer characters than a cluster's name; the hash keeps altered names apart. */
function labelValue(name: string): string {
  if (/^[a-z0-9_-]{1,63}$/.test(name)) return name;
  const hash = shortHash(name, 12);
  return `${name
    .toLowerCase()
    .replace(/[^a-z0-9_-]/g, "-")
    .slice(0, 50)}-${hash}`;
}

export interface Cluster {
  name: string;
  /** Of its kube-system namespace, which a cluster keeps for life and shares with no other. */
  uid: string;
}

/** One that was copied from another cluster's backup was last heard from before it was created here. */
function hasKubeletHere({ metadata, status }: Node): boolean {
  const heardAt = status?.conditions?.find(({ type }) => type === "Ready")?.lastHeartbeatTime;
  return Date.parse(heardAt ?? "") > Date.parse(metadata.creationTimestamp ?? "") - CLOCK_SKEW_MS;
}

/** Which VMs are one group's in this cluster, and so ours to delete. */
export class Ownership {
  /** For new VMs. */
  readonly labels: Record<string, string>;
  readonly #group: string;
  readonly #nodesOf: (vm: Vm) => Node[];

  constructor(cluster: Cluster, group: string, nodesOf: (vm: Vm) => Node[]) {
    this.#group = group;
    this.#nodesOf = nodesOf;
    this.labels = {
      [GCE_LABELS.cluster]: labelValue(cluster.name),
      [GCE_LABELS.clusterUid]: labelValue(cluster.uid),
      [GCE_LABELS.group]: labelValue(group),
    };
  }

  /** Also matches the VMs of other clusters' groups with this name. */
  get filter(): string {
    return `(labels.${GCE_LABELS.group} = "${this.labels[GCE_LABELS.group]}")`;
  }

  owns(vm: Vm): boolean {
    if (!this.#namesGroup(vm)) return false;
    const nodes = this.#nodesOf(vm).filter(hasKubeletHere);
    // Someone's copy of one of our VMs has its labels, under a name that we would not give.
    if (hasClusterUid(vm))
      return this.#has(vm, GCE_LABELS.clusterUid) && (isNamedAfter(this.#group, vm.name) || nodes.length > 0);
    // The Node's label outlasts a change of the cluster's name.
    return nodes.some(
      ({ metadata }) =>
        this.#has(vm, GCE_LABELS.cluster) || metadata.labels?.[LABELS.nodeGroup] === this.#group,
    );
  }

  /** Its labels would fit, and nothing shows whose it is. */
  isUnverified(vm: Vm): boolean {
    const cluster = hasClusterUid(vm) ? GCE_LABELS.clusterUid : GCE_LABELS.cluster;
    return this.#namesGroup(vm) && this.#has(vm, cluster) && !this.owns(vm);
  }

  /** A managed instance group repairs its own VMs, even if its template copies our labels. */
  #namesGroup(vm: Vm): boolean {
    return this.#has(vm, GCE_LABELS.group) && !isInManagedGroup(vm);
  }

  #has(vm: Vm, key: string): boolean {
    return vm.labels?.[key] === this.labels[key];
  }
}

export const hasClusterUid = (vm: Vm): boolean => vm.labels?.[GCE_LABELS.clusterUid] !== undefined;

// A group's name may start with a digit, and a VM's may not.
const prefixOf = (group: string): string => `${group.replace(/^(?=\d)/, "n").slice(0, 52)}-`;

/** Never one that was used before, so that no VM inherits a Node. */
export const newVmName = (group: string): string => prefixOf(group) + randomBytes(5).toString("hex");

/** A hint, and no proof of ownership. */
export const isNamedAfter = (group: string, name: string): boolean =>
  name.replace(/[0-9a-f]{10}$/, "") === prefixOf(group);
