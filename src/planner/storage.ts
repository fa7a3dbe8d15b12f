import { keyOf, type Pod, type StorageClass, type Volume, type VolumeClaim } from "../api/objects.ts";
import { LEGACY_ZONE, ZONE } from "../api/well-known-labels.ts";
import { type NodeRule, nodeRule } from "./node-rules.ts";
import type { Amounts, Request } from "./resources.ts";
import type { Snapshot } from "./types.ts";

/** What a pod's volumes ask of a node. */
export interface StorageNeeds {
  rules: NodeRule[];
  attachments: Request[];
  /** Claims that only one node can mount at a time. */
  exclusive: string[];
  /** Why no node can be shown to suit them. */
  problem?: string;
}

const NONE: StorageNeeds = { rules: [], attachments: [], exclusive: [] };
const INLINE_DISKS = ["awsElasticBlockStore", "gcePersistentDisk", "azureDisk", "iscsi", "rbd"] as const;
const MIGRATED: Record<string, string> = {
  "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
  "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
};

const attachmentName = (driver: string): string => `volume attachments of ${MIGRATED[driver] ?? driver}`;

function attach({ attachments }: StorageNeeds, driver: string | undefined): void {
  if (!driver) return;
  const name = attachmentName(driver);
  const known = attachments.find((each) => each.name === name);
  if (known) known.amount++;
  else attachments.push({ name, amount: 1, unlimitedByDefault: true });
}

function addBound(needs: StorageNeeds, { metadata, spec }: Volume): void {
  const terms = spec?.nodeAffinity?.required?.nodeSelectorTerms;
  if (terms) needs.rules.push(nodeRule(terms, "volume"));
  const values = (metadata.labels?.[ZONE] ?? metadata.labels?.[LEGACY_ZONE])?.split("__");
  if (values)
    needs.rules.push(nodeRule([{ matchExpressions: [{ key: ZONE, operator: "In", values }] }], "volume"));
  attach(needs, spec?.csi?.driver);
  if (spec?.awsElasticBlockStore) attach(needs, "kubernetes.io/aws-ebs");
  if (spec?.gcePersistentDisk) attach(needs, "kubernetes.io/gce-pd");
}

function addUnbound(needs: StorageNeeds, claim: string, storageClass: StorageClass | undefined): void {
  if (storageClass?.volumeBindingMode !== "WaitForFirstConsumer") {
    needs.problem ??= `waits for its volume claim ${claim} to be bound`;
  } else if (storageClass.provisioner === "kubernetes.io/no-provisioner") {
    needs.problem ??= `needs a ready-made volume for its claim ${claim}, which is not modelled`;
  }
  const terms = (storageClass?.allowedTopologies ?? []).map(({ matchLabelExpressions = [] }) => ({
    matchExpressions: matchLabelExpressions.map(({ key, values }) => ({ key, operator: "In", values })),
  }));
  if (terms.length > 0) needs.rules.push(nodeRule(terms, "storage class"));
  attach(needs, storageClass?.provisioner);
}

const byKey = <Item extends { metadata: { name: string } }>(items: readonly Item[]): Map<string, Item> =>
  new Map(items.map((item) => [keyOf(item), item]));

export class Storage {
  readonly #claims: Map<string, VolumeClaim>;
  readonly #volumes: Map<string, Volume>;
  readonly #classes: Map<string, StorageClass>;
  readonly #csiNodes: Map<string, Snapshot["csiNodes"][number]>;

  constructor(snapshot: Snapshot) {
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
    const needs: StorageNeeds = { rules: [], attachments: [], exclusive: [] };
    for (const volume of pod.spec.volumes) {
      const claim = volume.ephemeral
        ? `${pod.metadata.name}-${volume.name}`
        : volume.persistentVolumeClaim?.claimName;
      if (claim) this.#addClaim(needs, `${pod.metadata.namespace}/${claim}`);
      else if (INLINE_DISKS.some((kind) => volume[kind])) {
        needs.problem ??= `names a disk directly in its volume ${volume.name}, which is not modelled`;
      }
    }
    return needs.problem || needs.rules.length + needs.attachments.length + needs.exclusive.length
      ? needs
      : NONE;
  }

  #addClaim(needs: StorageNeeds, key: string): void {
    const claim = this.#claims.get(key);
    if (!claim || claim.metadata.deletionTimestamp) {
      needs.problem ??= `needs the volume claim ${key}, which is missing or being deleted`;
      return;
    }
    const { volumeName, storageClassName = "", accessModes = [] } = claim.spec ?? {};
    if (!accessModes.some((mode) => mode.endsWith("Many"))) needs.exclusive.push(key);
    const volume = this.#volumes.get(volumeName ?? "");
    if (volume) addBound(needs, volume);
    else if (volumeName) needs.problem ??= `needs the volume ${volumeName}, which is missing`;
    else addUnbound(needs, key, this.#classes.get(storageClassName));
  }
}
