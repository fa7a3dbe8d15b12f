import { LABELS } from "../../../api/marks.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import type { Patch } from "../../../kube/client.ts";
import { NODE_GROUPS } from "../../../kube/resources.ts";
import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { asDryRun } from "../../../runtime/dry-run.ts";
import { SECOND } from "../../../runtime/time.ts";
import { type FoundGroup, findGroups, type TagSelector } from "../client/discovery.ts";
import type { AwsLeaderContext } from "../context.ts";
import { isLabelled, namesFor, targetOf } from "./identity.ts";
import { type Action, planDiscovery } from "./plan.ts";
import type { DiscoveredEngine, Sizing } from "./sizing.ts";

const LIST_EVERY_MS = 20 * SECOND;
/** A listing can lag, so a group is given up only when one made this much later lacks it too. */
const CONFIRM_MS = 5 * SECOND;
const DEBOUNCE_MS = 200;
const KEY = "groups";

/** It exists only in the cache of a dry run. */
const isDryRunOnly = ({ metadata }: NodeGroup): boolean => !metadata.resourceVersion;

export interface DiscoveryOptions {
  selectors: TagSelector[];
  engine: DiscoveredEngine;
}

/** Keeps a NodeGroup for each Auto Scaling group that has the tags. With no selector, it only clears up. */
export class Discoverer {
  readonly #context: AwsLeaderContext;
  readonly #options: DiscoveryOptions;
  readonly #queue: WorkQueue;
  /** By UID: when a listing first lacked the group. */
  #missingSince = new Map<string, number>();
  /** What the last reconcile logged, so that a lasting state is logged once. */
  #loggedBefore = new Set<string>();
  #logged = new Set<string>();

  constructor(context: AwsLeaderContext, options: DiscoveryOptions) {
    const { log, signal } = context;
    this.#context = context;
    this.#options = options;
    this.#queue = new WorkQueue({
      name: "Discovering",
      log,
      signal,
      concurrency: 1,
      work: () => this.#reconcile(),
    });
  }

  /** Runs until the signal aborts. */
  start(): void {
    const { cache, signal } = this.#context;
    cache.groups.onChange((current, previous) => {
      const claimOf = (group?: NodeGroup): string | undefined =>
        group && `${group.metadata.uid} ${group.metadata.generation} ${isLabelled(group)}`;
      if (claimOf(current) !== claimOf(previous)) this.#queue.add(KEY, DEBOUNCE_MS);
    }, signal);
    this.#queue.add(KEY);
  }

  async #reconcile(): Promise<Result> {
    const { aws, cache, kube, signal } = this.#context;
    const { selectors, engine } = this.#options;
    if (selectors.length === 0 && !cache.groups.list().some(isLabelled)) return undefined;
    if (cache.groups.state === "absent") {
      throw new Error("The NodeGroup CRD is not installed. Apply it from charts/nodetide/crds/.");
    }
    const listing = await findGroups(aws, selectors, signal);
    // Read past the cache, which does not keep who wrote which field.
    const stored = await kube.list(NODE_GROUPS, { signal });
    const groups = [...stored, ...cache.groups.list().filter(isDryRunOnly)];
    const actions = this.#withoutUnconfirmedLosses(planDiscovery(listing, groups, engine));
    const taken = new Set(groups.map(({ metadata }) => metadata.name));
    [this.#loggedBefore, this.#logged] = [this.#logged, new Set()];
    await eachOf(actions, 4, (action) => this.#apply(action, taken));
    return { requeueAfterMs: this.#missingSince.size > 0 ? CONFIRM_MS : LIST_EVERY_MS };
  }

  #withoutUnconfirmedLosses(actions: Action[]): Action[] {
    const now = this.#context.clock.now();
    const lost = actions.flatMap((action) => (action.kind === "lose" ? action.group.metadata.uid : []));
    this.#missingSince = new Map(lost.map((uid) => [uid, this.#missingSince.get(uid) ?? now]));
    const isConfirmed = ({ metadata }: NodeGroup): boolean =>
      now - (this.#missingSince.get(metadata.uid) ?? now) >= CONFIRM_MS;
    return actions.filter((action) => action.kind !== "lose" || isConfirmed(action.group));
  }

  async #apply(action: Action, taken: Set<string>): Promise<void> {
    if (action.kind === "create") return this.#create(action.found, action.sizing, taken);
    const { group } = action;
    switch (action.kind) {
      case "update":
        await this.#patch(group, { spec: { autoscaling: action.sizing ?? null } });
        return this.#recordEvent(group, "DiscoveryUpdated", describe(action.sizing));
      case "disown":
        await this.#patch(group, { metadata: { labels: { [LABELS.discovered]: null } } });
        return this.#recordEvent(
          group,
          "TakenOver",
          "A user applied this NodeGroup, so discovery leaves it alone.",
        );
      case "lose":
        return this.#remove(group, "its Auto Scaling group is no longer discovered");
      case "yield":
        return this.#remove(group, `NodeGroup ${action.to} claims the same Auto Scaling group`);
      case "warn":
        return this.#recordEvent(group, "OptionIgnored", action.message, true);
    }
  }

  async #create(found: FoundGroup, sizing: Sizing | undefined, taken: Set<string>): Promise<void> {
    const { aws, cache, kube, signal } = this.#context;
    const target = await targetOf(aws, found);
    const names = namesFor(target);
    const name = names.find((one) => !taken.has(one));
    if (!name) {
      throw new Error(
        `NodeGroup ${names.at(-1)} is in the way of "${found.name}". Write a NodeGroup for it.`,
      );
    }
    taken.add(name);
    const metadata = { name, labels: { [LABELS.discovered]: "true" } };
    const spec = { aws: target, autoscaling: sizing };
    const group = await kube.create(NODE_GROUPS, { metadata, spec }, { signal });
    if (kube.dryRun) cache.groups.putDryRun(group);
    this.#recordEvent(
      group,
      "Discovered",
      `Discovered Auto Scaling group "${found.name}". ${describe(sizing)}`,
    );
  }

  /** Refused if the object has changed since it was judged to be ours. */
  async #patch(group: NodeGroup, patch: Patch): Promise<void> {
    const { cache, kube, signal } = this.#context;
    // The next reconcile makes it anew.
    if (isDryRunOnly(group)) return cache.groups.forget(group);
    const { metadata } = group;
    const guarded = { ...patch, metadata: { ...patch.metadata, resourceVersion: metadata.resourceVersion } };
    const patched = await kube.patch(NODE_GROUPS, metadata.name, guarded, { signal });
    const known = kube.dryRun && cache.groups.get(metadata.name);
    if (known) cache.groups.putDryRun({ ...patched, status: known.status });
  }

  async #remove(group: NodeGroup, why: string): Promise<void> {
    const { cache, kube, signal } = this.#context;
    const { name, uid, resourceVersion } = group.metadata;
    if (kube.dryRun) cache.groups.forget(group);
    else await kube.delete(NODE_GROUPS, name, { preconditions: { uid, resourceVersion }, signal });
    this.#recordEvent(group, "DiscoveryEnded", `Removed this NodeGroup: ${why}. Its machines stay.`);
  }

  #recordEvent({ metadata }: NodeGroup, reason: string, message: string, warning = false): void {
    const { log, events, dryRun } = this.#context;
    const line = `${metadata.name} ${message}`;
    this.#logged.add(line);
    if (!this.#loggedBefore.has(line)) {
      log[warning ? "warn" : "info"]({ group: metadata.name }, dryRun ? asDryRun(message) : message);
    }
    events.emit({ kind: NODE_GROUPS, object: metadata, reason, message, warning });
  }
}

function describe(sizing: Sizing | undefined): string {
  if (!sizing) return "nodetide leaves its size alone.";
  const { engine, minSize, maxSize, scaleDownAfter, scaleDownUtilizationPercent } = sizing;
  return `The ${engine} engine keeps it at ${minSize} to ${maxSize} machines, and removes one after ${scaleDownAfter} below ${scaleDownUtilizationPercent}%.`;
}
