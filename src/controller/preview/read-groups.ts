// Gives NodeGroups, in memory, the status that the controller's first reconcile would. It only reads.

import { LEDGER_VERSION } from "../../api/ledger.ts";
import { type CloudMachine, cloudOf, isSized, type NodeGroup } from "../../api/node-group.ts";
import { nodeGroupSpec } from "../../api/node-group-spec.ts";
import { parseProviderId } from "../../api/provider-id.ts";
import { GroupRecords } from "../../cluster/records.ts";
import { isStaying } from "../../inventory/inventory.ts";
import { Informer } from "../../kube/informer.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import type { CloudController } from "../../providers/cloud.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { perCloud } from "../../providers/index.ts";
import type { Provider, Timings } from "../../providers/provider.ts";
import type { LeftOut } from "../../report/plan.ts";
import { chunks, eachOf } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { SECOND, sleep } from "../../runtime/time.ts";
import { createLeader, type Replica, timingsOf } from "../main.ts";
import { inventoryUnder, read, stateOf } from "../nodegroup/read.ts";
import { summarise } from "../nodegroup/summary.ts";
import { templatesFor } from "../nodegroup/templates.ts";

const PRICE_WAIT_MS = 30 * SECOND;
const NO_ANSWER = "The cloud's price service did not answer within 30 s.";
const ANY_AUTOSCALING = nodeGroupSpec.shape.autoscaling.parse({ maxSize: 0 });

interface Readers {
  context: LeaderContext;
  cloud: CloudController;
  provider: Provider;
  timings: Timings;
  notes: Set<string>;
}

/** No labeller has told Spot machines from the others. */
async function withLifecycles(
  machines: CloudMachine[],
  { cloud, context }: Readers,
): Promise<CloudMachine[]> {
  const unknown = machines.flatMap(({ lifecycle, providerId }) =>
    lifecycle ? [] : (parseProviderId(providerId) ?? []),
  );
  const found = new Map<string, string | undefined>();
  for (const some of chunks(unknown, 200)) {
    const lifecycles = await cloud.lifecycles(some, context.signal);
    for (const [index, { id }] of some.entries()) found.set(id, lifecycles[index]);
  }
  return machines.map((machine) => ({ ...machine, lifecycle: machine.lifecycle ?? found.get(machine.id) }));
}

/** A string says why the controller would not size the group. */
async function readGroup(known: NodeGroup, readers: Readers): Promise<NodeGroup | string> {
  const { context, provider, timings } = readers;
  if (!isSized(known)) return "It has neither replicas nor autoscaling.";
  const result = await read(known, context, provider, timings);
  if (!result || "error" in result) throw result?.error;
  if (result.notInCluster) return result.notInCluster;
  const reading = { ...result, machines: await withLifecycles(result.machines, readers) };
  const target = inventoryUnder(reading, undefined, context).filter(isStaying).length;
  const ledger = { ...known.status?.ledger, version: LEDGER_VERSION, target, removals: [] };
  const group = await context.records.save(reading.group, {
    ...summarise(reading, ledger, context),
    ledger,
    machines: reading.machines,
    conditions: undefined,
  });
  const state = stateOf(reading, group, context);
  // The controller needs no template to reach a fixed size, but a forecast does.
  const spec = { ...group.spec, autoscaling: group.spec.autoscaling ?? ANY_AUTOSCALING };
  const templates = await templatesFor({ ...state, group: { ...group, spec } }, context, provider);
  const status = { ...state.status, ...templates };
  // The first question starts the reads.
  context.prices.statusOf(provider.prices, { ...state, status });
  const timeOut = sleep(PRICE_WAIT_MS).then(() => "late");
  if (await Promise.race([context.prices.settled(), timeOut])) readers.notes.add(NO_ANSWER);
  return {
    ...group,
    status: { ...status, ...context.prices.statusOf(provider.prices, { ...state, status }) },
  };
}

/** The cluster's NodeGroups as if `applied` had been applied, and those that discovery would add. */
async function groupsToPlan(
  { context, clouds }: Replica,
  applied: readonly NodeGroup[],
): Promise<NodeGroup[]> {
  const stored = context.cache.groups.list().filter(({ metadata }) => !metadata.deletionTimestamp);
  const byName = new Map(stored.map((group) => [group.metadata.name, group]));
  for (const group of applied)
    byName.set(group.metadata.name, { ...group, ...byName.get(group.metadata.name), spec: group.spec });
  const groups = [...byName.values()];
  for (const cloud of Object.values(clouds)) groups.push(...((await cloud.discover?.(groups)) ?? []));
  return groups;
}

/** `replica` must be a dry run's. */
export async function readGroups(
  replica: Replica,
  applied: readonly NodeGroup[],
): Promise<{ groups: NodeGroup[]; leftOut: LeftOut[]; priceWarnings: string[] }> {
  const { kube, cache, log, signal } = replica.context;
  await cache.ready();
  const known = await groupsToPlan(replica, applied);
  // Apart from the cache, where the writes of a running controller would replace them.
  const store = new Informer(kube, NODE_GROUPS, { log });
  for (const group of known) for (const each of [store, cache.groups]) each.putDryRun(group);
  await cache.currentWorkloads();
  const context = { ...createLeader(replica, signal).context, records: new GroupRecords(kube, store) };
  const providers = perCloud((name) => replica.clouds[name].provider(context));
  const timings = timingsOf(replica.flags);

  const groups: NodeGroup[] = [];
  const leftOut: LeftOut[] = [];
  const notes = new Set<string>();
  await eachOf(known, 20, async (group) => {
    const [name, cloud] = [group.metadata.name, cloudOf(group)];
    try {
      const readers = { context, timings, notes, cloud: replica.clouds[cloud], provider: providers[cloud] };
      const result = await readGroup(group, readers);
      if (typeof result === "string") leftOut.push({ group: name, why: result, failed: false });
      else groups.push(result);
    } catch (error) {
      leftOut.push({ group: name, why: messageOf(error), failed: true });
    }
  });
  return { groups, leftOut, priceWarnings: [...context.prices.warnings, ...notes] };
}
