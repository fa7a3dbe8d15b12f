import { keyOf, type Pod, type StorageClass, type Volume, type VolumeClaim } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { LEGACY_ZONE, REGION, ZONE } from "../api/well-known-labels.ts";
import { remember } from "./memo.ts";
import { type NodeRule, nodeRule } from "./node-rules.ts";
import { type Amounts, addRequest, type Request } from "./resources.ts";
import type { Snapshot } from "./types.ts";

/** A volume that several pods use. It counts once on a node, however many of them run there. */
export interface SharedVolume {
  id: string;
  attachment: Request;
}

/** What a pod's volumes ask of a node. */
export interface StorageNeeds {
  rules: NodeRule[];
  /** For the volumes that it alone uses. */
  attachments: Request[];
  shared: SharedVolume[];
  /** Claims that only one node can mount at a time. */
  exclusive: string[];
  /** Why no node can be shown to suit them. */
  problem?: string;
}

const NONE: StorageNeeds = { rules: [], attachments: [], shared: [], exclusive: [] };
const INLINE_DISKS = ["awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "iscsi", "rbd"] as const;
const MIGRATED: Record<string, string> = {
  "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
  "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
};

const attachmentName = (driver: string): string => `volume attachments of ${MIGRATED[driver] ?? driver}`;

const attachmentOf = (driver: string): Request => ({
  name: attachmentName(driver),
  amount: 1,
  unlimitedByDefault: true,
});

/** A volume, as the scheduler tells one from another. */
interface Disk {
  driver: string;
  id: string;
}

function diskOf({ metadata, spec }: Volume): Disk | undefined {
  if (spec?.csi) return { driver: spec.csi.driver, id: `${spec.csi.driver}/${spec.csi.volumeHandle}` };
  if (spec?.awsElasticBlockStore) return { driver: "kubernetes.io/aws-ebs", id: metadata.name };
  return spec?.gcePersistentDisk && { driver: "kubernetes.io/gce-pd", id: metadata.name };
}

function attach({ attachments, shared }: StorageNeeds, { driver, id }: Disk, isShared: boolean): void {
  const attachment = attachmentOf(driver);
  if (!isShared) addRequest(attachments, attachment);
  else if (!shared.some((each) => each.id === id)) shared.push({ id, attachment });
}

const TOPOLOGY_LABELS = [
  [ZONE, LEGACY_ZONE],
  [REGION, "failure-domain.beta.kubernetes.io/region"],
] as const;

function addBound(needs: StorageNeeds, { metadata, spec }: Volume): void {
  const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms;
  if (terms) needs.rules.push(nodeRule(terms, "volume"));
  for (const [key, legacy] of TOPOLOGY_LABELS) {
    const values = (metadata.labels?.[key] ?? metadata.labels?.[legacy])?.split("__");
    if (values)
      needs.rules.push(nodeRule([{ matchExpressions: [{ key, operator: "In", values }] }], "volume"));
  }
}

function addUnbound(needs: StorageNeeds, claim: VolumeClaim, storageClass: StorageClass | undefined): void {
  if (storageClass?.volumeBindingMode !== "WaitForFirstConsumer") {
    needs.problem ??= `waits for its volume claim ${keyOf(claim)} to be bound`;
  } else if (storageClass.provisioner === "kubernetes.io/no-provisioner") {
    needs.problem ??= `needs a ready-made volume for its claim ${keyOf(claim)}, which is not modelled`;
  }
  const terms = (storageClass?.allowedTopologies ?? []).map(({ matchLabelExpressions = [] }) => ({
    matchExpressions: matchLabelExpressions.map(({ key, values }) => ({ key, operator: "In", values })),
  }));
  if (terms.length > 0) needs.rules.push(nodeRule(terms, "storage class"));
  // The volume is being made for that node.
  const selected = claim.metadata.annotations?.["volume.kubernetes.io/selected-node"];
  if (selected) {
    needs.rules.push(
      nodeRule(
        [{ matchFields: [{ key: "metadata.name", operator: "In", values: [selected] }] }],
        "volume claim",
      ),
    );
  }
}

/** By `namespace/name`, each once. */
function claimsOf({ metadata, spec }: Pod): string[] {
  const names = (spec?.volumes ?? []).flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
    ephemeral ? `${metadata.name}-${name}` : (persistentVolumeClaim?.claimName ?? []),
  );
  return [...new Set(names)].map((name) => `${metadata.namespace}/${name}`);
}

const byKey = <Item extends { metadata: { name: string } }>(items: readonly Item[]): Map<string, Item> =>
  new Map(items.map((item) => [keyOf(item), item]));

export class Storage {
  readonly #claims: Map<string, VolumeClaim>;
  readonly #volumes: Map<string, Volume>;
  readonly #classes: Map<string, StorageClass>;
  readonly #csiNodes: Map<string, Snapshot["csiNodes"][number]>;
  readonly #pods: readonly Pod[];
  #users: Map<string, Pod[]> | undefined;

  constructor(snapshot: Snapshot) {
    this.#pods = snapshot.pods;
    this.#claims = byKey(snapshot.volumeClaims);
    this.#volumes = byKey(snapshot.volumes);
    this.#classes = byKey(snapshot.storageClasses);
    this.#csiNodes = byKey(snapshot.csiNodes);
  }

  /** How many volumes of each driver a node can attach. */
  limitsOf(nodeName: string): Amounts {
    const limits: Amounts = new Map();
    for (const { name, allocatable } of this.#csiNodes.get(nodeName)?.spec.drivers ?? []) {
      if (allocatable?.count !== undefined) limits.set(attachmentName(name), allocatable.count);
    }
    return limits;
  }

  needsOf(pod: Pod): StorageNeeds {
    if (!pod.spec?.volumes) return NONE;
    const claims = claimsOf(pod);
    const inline = pod.spec.volumes.find((volume) => INLINE_DISKS.some((kind) => volume[kind]));
    if (claims.length === 0 && !inline) return NONE;
    const problem = inline && `names a disk directly in its volume ${inline.name}, which is not modelled`;
    const needs: StorageNeeds = { rules: [], attachments: [], shared: [], exclusive: [], problem };
    for (const key of claims) this.#addClaim(needs, key, pod);
    return needs;
  }

  #addClaim(needs: StorageNeeds, key: string, pod: Pod): void {
    const claim = this.#claims.get(key);
    if (!claim || claim.metadata.deletionTimestamp) {
      needs.problem ??= `needs the volume claim ${key}, which is missing or being deleted`;
    }
    if (!claim) return;
    const { volumeName, storageClassName = "", accessModes = [] } = claim.spec ?? {};
    if (!accessModes.some((mode) => mode.endsWith("Many"))) needs.exclusive.push(key);
    const volume = this.#volumes.get(volumeName ?? "");
    if (volume) addBound(needs, volume);
    else if (volumeName) needs.problem ??= `needs the volume ${volumeName}, which is missing`;
    else addUnbound(needs, claim, this.#classes.get(storageClassName));

    const disk = this.#diskOf(key);
    const users = this.#usersOf(disk?.id ?? key);
    if (disk) attach(needs, disk, users.length > 1);
    if (pod.spec?.nodeName || !accessModes.includes("ReadWriteOncePod")) return;
    const holder = users.find((user) => user.spec?.nodeName && claimsOf(user).includes(key));
    if (holder) needs.problem ??= `waits for pod ${keyOf(holder)} to release the volume claim ${key}`;
  }

  #diskOf(key: string): Disk | undefined {
    const { volumeName, storageClassName = "" } = this.#claims.get(key)?.spec ?? {};
    const volume = this.#volumes.get(volumeName ?? "");
    if (volume) return diskOf(volume);
    const driver = this.#classes.get(storageClassName)?.provisioner;
    return driver ? { driver, id: key } : undefined;
  }

  /** The pods that use a disk, or a claim that has none. */
  #usersOf(id: string): Pod[] {
    if (!this.#users) {
      this.#users = new Map();
      for (const pod of this.#pods.filter((each) => each.spec?.volumes && !isFinished(each))) {
        for (const key of claimsOf(pod))
          remember(this.#users, this.#diskOf(key)?.id ?? key, () => []).push(pod);
      }
    }
    return this.#users.get(id) ?? [];
  }
}
