import { isDeepStrictEqual } from "node:util";
import { LEDGER_VERSION } from "../api/ledger.ts";
import { withCurrentLedger } from "../api/ledger-v1.ts";
import { FINALIZER } from "../api/marks.ts";
import type { NodeGroup, NodeGroupStatus } from "../api/node-group.ts";
import type { KubeClient } from "../kube/client.ts";
import { isConflict } from "../kube/errors.ts";
import type { Informer } from "../kube/informer.ts";
import { NODE_GROUPS } from "../kube/resources.ts";
import { TerminalError } from "../runtime/errors.ts";
import { backoffMs, sleep } from "../runtime/time.ts";

/** Gives the fields to replace, where an undefined one is removed, or undefined for no write. */
export type StatusChange = (group: NodeGroup) => NodeGroupStatus | undefined;

const MAX_CONFLICTS = 20;

const merged = ({ status }: NodeGroup, fields: NodeGroupStatus): NodeGroupStatus =>
  JSON.parse(JSON.stringify({ ...status, ...fields }));

/** Reads NodeGroups, and writes their status by compare-and-set. Nothing else writes a status. */
export class GroupRecords {
  readonly #kube: KubeClient;
  readonly #groups: Informer<NodeGroup>;

  constructor(kube: KubeClient, groups: Informer<NodeGroup>) {
    this.#kube = kube;
    this.#groups = groups;
  }

  get(name: string): NodeGroup | undefined {
    return this.#groups.get(name);
  }

  list(): NodeGroup[] {
    return this.#groups.list();
  }

  /** Rejects with a conflict if the object has changed since `group` was read. An equal status is not written. */
  async save(group: NodeGroup, fields: NodeGroupStatus): Promise<NodeGroup> {
    const version = group.status?.ledger?.version ?? LEDGER_VERSION;
    if (version > LEDGER_VERSION) {
      const message = `NodeGroup ${group.metadata.name} has a ledger of version ${version}. Upgrade nodetide.`;
      throw new TerminalError("NewerLedger", message);
    }
    const status = merged(group, fields);
    if (isDeepStrictEqual(status, group.status)) return group;
    if (this.#kube.dryRun) return this.#saveDryRun(group, fields);
    const saved = await this.#kube.replace(NODE_GROUPS, { ...group, status }, { subresource: "status" });
    this.#groups.observe(saved);
    return saved;
  }

  /** Like `save`, but on a conflict reads the object and asks again. Undefined once the object is gone. */
  async amend(known: NodeGroup, change: StatusChange): Promise<NodeGroup | undefined> {
    let group: NodeGroup | undefined = known;
    for (let attempt = 0; group?.metadata.uid === known.metadata.uid; attempt++) {
      try {
        const fields = change(group);
        return fields ? await this.save(group, fields) : group;
      } catch (error) {
        if (!isConflict(error) || attempt >= MAX_CONFLICTS) throw error;
      }
      if (attempt > 0) await sleep(backoffMs(attempt, 5, 100));
      group = await this.refresh(known.metadata.name);
    }
    return undefined;
  }

  /** Reads past the cache, and brings the cache up to date. */
  async refresh(name: string): Promise<NodeGroup | undefined> {
    if (this.#kube.dryRun) return this.get(name);
    const group = await this.#kube.get(NODE_GROUPS, name);
    this.#groups.observe(group);
    return group && withCurrentLedger(group);
  }

  async setFinalizer(group: NodeGroup, wanted: boolean): Promise<NodeGroup> {
    const { name, finalizers = [], resourceVersion, deletionTimestamp } = group.metadata;
    if (wanted === finalizers.includes(FINALIZER) || this.#kube.dryRun || (wanted && deletionTimestamp))
      return group;
    const next = wanted ? [...finalizers, FINALIZER] : finalizers.filter((one) => one !== FINALIZER);
    const patched = await this.#kube.patch(NODE_GROUPS, name, {
      metadata: { resourceVersion, finalizers: next },
    });
    this.#groups.observe(patched);
    return withCurrentLedger(patched);
  }

  /** A dry run stores nothing, yet its planner and its dashboard need what it has read of the cloud. */
  #saveDryRun(group: NodeGroup, fields: NodeGroupStatus): NodeGroup {
    const latest = this.get(group.metadata.name);
    if (latest?.metadata.uid !== group.metadata.uid) return { ...group, status: merged(group, fields) };
    const updated = { ...latest, status: merged(latest, fields) };
    this.#groups.putDryRun(updated);
    return updated;
  }
}
