import type { Ledger } from "../api/ledger.ts";
import type { Node } from "../api/objects.ts";
import { machineKey, parseProviderId } from "../api/provider-id.ts";
import type { ClusterCache } from "../cluster/cluster-cache.ts";
import { patchHandOver } from "../cluster/hand-over.ts";
import type { GroupRecords } from "../cluster/records.ts";
import type { KubeClient } from "../kube/client.ts";
import type { EventRecorder } from "../kube/events.ts";
import { NODE_GROUPS, NODES } from "../kube/resources.ts";
import { eachOf } from "../runtime/collections.ts";
import type { Log } from "../runtime/log.ts";
import { instancesOf, ownerOf } from "./instances.ts";
import type { Deletion, Group, Instance, NodeReference, Resize } from "./messages.ts";
import { groupOfPlaceholder } from "./placeholders.ts";
import { Refusal } from "./refusal.ts";
import { describeGroup, type ServedGroup, served } from "./served-group.ts";
import { decrease, increase, isRepeat, remove, type Targets } from "./sizing.ts";

export interface ProviderDeps {
  kube: KubeClient;
  cache: ClusterCache;
  records: GroupRecords;
  events: EventRecorder;
  log: Log;
  dryRun: boolean;
}

const AT_ONCE = 16;

const notServed = (name: string): Refusal =>
  new Refusal(
    "NOT_FOUND",
    `There is no working NodeGroup "${name}" with spec.autoscaling.engine: ClusterAutoscaler`,
  );

/** The groups as a cloud provider. It touches Kubernetes alone, so any replica can answer; the leader acts. */
export class Provider {
  readonly #deps: ProviderDeps;

  constructor(deps: ProviderDeps) {
    this.#deps = deps;
  }

  /** A list that is missing must not count as an empty one. */
  async requireCurrent(): Promise<void> {
    await this.#deps.cache.ready();
    const { nodes, groups } = this.#deps.cache;
    if (nodes.state === "current" && (groups.state === "current" || groups.state === "absent")) return;
    throw new Refusal(
      "UNAVAILABLE",
      `The list of Nodes is ${nodes.state}, and of NodeGroups ${groups.state}`,
    );
  }

  groups(): ServedGroup[] {
    return this.#deps.records.list().flatMap((object) => served(object) ?? []);
  }

  groupOf(reference: NodeReference): Group | undefined {
    const { records, cache } = this.#deps;
    const providerId = reference.providerID || (cache.nodes.get(reference.name)?.spec?.providerID ?? "");
    const name = groupOfPlaceholder(providerId) ?? ownerOf(providerId, records.list(), cache);
    const group = served(records.get(name ?? ""));
    return group && describeGroup(group, Date.now());
  }

  /** Reads past the cache, as another replica may have taken the last write. */
  async read(name: string): Promise<ServedGroup> {
    const group = served(isName(name) ? await this.#deps.records.refresh(name) : undefined);
    if (!group) throw notServed(name);
    return group;
  }

  async instances(name: string): Promise<Instance[]> {
    return instancesOf(await this.read(name), this.#deps.cache, Date.now());
  }

  async increase({ id, delta }: Resize, signal: AbortSignal): Promise<void> {
    await this.#write(await this.read(id), signal, (group) => increase(group, delta, Date.now()));
  }

  async decrease({ id, delta }: Resize, signal: AbortSignal): Promise<void> {
    await this.#write(await this.read(id), signal, (group) => decrease(group, delta));
  }

  /** The record comes first: the leader removes the taint from a machine that no removal names. */
  async delete({ id, nodes: references }: Deletion, signal: AbortSignal): Promise<void> {
    const { kube, log } = this.#deps;
    const known = await this.read(id);
    const targets = await this.#lookUp(references, signal);
    const { removals } = await this.#write(known, signal, (group) => remove(group, targets, Date.now()));
    const ids = new Set(removals.filter(({ reason }) => reason === "Autoscaler").map((one) => one.id));
    const handedOver = targets.nodes.filter(({ spec }) =>
      ids.has(parseProviderId(spec?.providerID)?.id ?? ""),
    );
    // The removal is recorded, so the call has succeeded whatever happens here.
    await eachOf(handedOver, AT_ONCE, (node) =>
      kube.update(NODES, node.metadata.name, patchHandOver, { known: node, signal }),
    ).catch((error) => log.warn({ error }, "Tainting a Node failed; the leader will do it"));
  }

  async #lookUp(references: readonly NodeReference[], signal: AbortSignal): Promise<Targets> {
    const { kube, cache } = this.#deps;
    const providerIds: string[] = [];
    const nodes: Node[] = [];
    await eachOf(references, AT_ONCE, async (reference) => {
      const { providerID, name: given } = reference;
      const key = machineKey(providerID);
      const name = cache.nodesOfMachine(key ?? "")[0]?.metadata.name ?? given;
      const found = isName(name) ? await kube.get(NODES, name, { signal }) : undefined;
      // Another machine can reuse a Node's name.
      const node = !providerID || machineKey(found?.spec?.providerID) === key ? found : undefined;
      if (node) nodes.push(node);
      if (!isRepeat(reference, node)) providerIds.push(providerID || (node?.spec?.providerID ?? ""));
    });
    return { providerIds, nodes };
  }

  async #write(
    known: ServedGroup,
    signal: AbortSignal,
    change: (group: ServedGroup) => Ledger,
  ): Promise<Ledger> {
    const { records, dryRun } = this.#deps;
    if (dryRun) throw new Refusal("FAILED_PRECONDITION", "nodetide runs with --dry-run, and changes no size");
    let before = known.ledger;
    const saved = await records.amend(known.object, (object) => {
      // The caller has been told that the call failed.
      signal.throwIfAborted();
      const group = served(object);
      if (!group) throw notServed(known.name);
      before = group.ledger;
      const ledger = change(group);
      return ledger === before ? undefined : { ledger, targetSize: ledger.target };
    });
    const after = saved?.status?.ledger;
    if (!after) throw notServed(known.name);
    if (after.target !== before.target) this.#recordEvent(known, before, after);
    return after;
  }

  #recordEvent({ name, object }: ServedGroup, before: Ledger, after: Ledger): void {
    const removed = after.removals.slice(before.removals.length).map(({ id }) => id);
    const detail = removed.length > 0 ? `, and handed over ${removed.join(", ")}` : "";
    const message = `cluster-autoscaler changed the target size from ${before.target} to ${after.target}${detail}.`;
    this.#deps.log.info({ group: name }, message);
    this.#deps.events.emit({ kind: NODE_GROUPS, object: object.metadata, reason: "TargetChanged", message });
  }
}

/** Only a name that an object could have is put in a request's path. */
function isName(text: string): boolean {
  return /^[a-z0-9][a-z0-9.-]{0,252}$/.test(text);
}
