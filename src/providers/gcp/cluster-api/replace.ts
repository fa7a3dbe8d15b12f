// The only writes to a Machine. Each is based on live reads, not on a cache.

import { ANNOTATIONS, LABELS } from "../../../api/marks.ts";
import { keyOf, type Node } from "../../../api/objects.ts";
import type { KubeClient } from "../../../kube/client.ts";
import type { EventRecorder } from "../../../kube/events.ts";
import { NODES } from "../../../kube/resources.ts";
import { asDryRun } from "../../../runtime/dry-run.ts";
import type { Log } from "../../../runtime/log.ts";
import type { Clock } from "../../../runtime/time.ts";
import type { Compute } from "../client/compute.ts";
import { isPreemptible, vmRefOf } from "../client/resources.ts";
import { diagnose, type Loss } from "./diagnosis.ts";
import type { Management } from "./management.ts";
import { CAPI, has, type Machine } from "./objects.ts";
import { machineSkipReason, ownersSkipReason } from "./skip-reasons.ts";

export interface ReplaceDeps {
  management: Management;
  /** The cluster that the Nodes are in. */
  kube: KubeClient;
  compute: Pick<Compute, "getVm">;
  /** Posts to the management cluster. */
  events: Pick<EventRecorder, "emit">;
  log: Log;
  clock: Clock;
  signal: AbortSignal;
}

/** The value of the Cluster API annotations that we add, to distinguish them from anyone else's. */
const OURS = "nodetide";
const SKIPS = [CAPI.skipDrain, CAPI.skipVolumeWait];

export const isMarked = ({ metadata }: Machine): boolean =>
  has(metadata.annotations, ANNOTATIONS.machineLoss);
export const skipsDrain = ({ metadata }: Machine): boolean =>
  SKIPS.every((key) => has(metadata.annotations, key));

const isLabelledSpot = (node: Node | undefined): boolean =>
  ["spot", "preemptible"].includes(node?.metadata.labels?.[LABELS.lifecycle] ?? "");

/** Undefined for a healthy Machine. */
export async function checkMachine(
  machine: Machine,
  deps: ReplaceDeps,
): Promise<Loss | "NotSpot" | undefined> {
  const { management, kube, compute, signal } = deps;
  const ref = vmRefOf(machine.spec.providerID);
  const nodeName = machine.status?.nodeRef?.name;
  if (!ref || !nodeName) return undefined;
  // The Node is read last, so that one which registers meanwhile is seen.
  const vm = await compute.getVm(ref, signal);
  const node = await kube.get(NODES, nodeName, { signal });
  const spot = vm
    ? isPreemptible(vm.scheduling)
    : ((await management.asksForSpot(machine)) ?? isLabelledSpot(node));
  return spot ? diagnose(vm, node) : "NotSpot";
}

/** Brings our annotations in line with `loss`. Refused with 409 if the Machine has changed since it was read. */
export async function mark(machine: Machine, loss: Loss | undefined, deps: ReplaceDeps): Promise<Machine> {
  const { annotations: present = {}, resourceVersion } = machine.metadata;
  const wanted: [string, string | undefined][] = [
    [ANNOTATIONS.machineLoss, loss?.reason],
    ...SKIPS.filter((key) => (present[key] ?? OURS) === OURS).map((key): [string, string | undefined] => [
      key,
      loss?.skipDrain ? OURS : undefined,
    ]),
  ];
  const changes = wanted.filter(([key, value]) => present[key] !== value);
  if (changes.length === 0) return machine;
  const annotations = Object.fromEntries(changes.map(([key, value]) => [key, value ?? null]));
  const { client, machines } = deps.management;
  return client.patch(
    machines,
    machine.metadata,
    { metadata: { resourceVersion, annotations } },
    { signal: deps.signal },
  );
}

/** Why the Machine must be left alone, if it must. */
export async function skipReasonOf(
  machine: Machine,
  { management }: ReplaceDeps,
): Promise<string | undefined> {
  return machineSkipReason(machine) ?? ownersSkipReason(machine, await management.ownersOf(machine));
}

/** Deletes the Machine, so that its MachineSet creates another, with a new name and a new join token. */
export async function replace(machine: Machine, loss: Loss, deps: ReplaceDeps): Promise<void> {
  const { management, events, log, signal } = deps;
  const { uid, resourceVersion } = (await mark(machine, loss, deps)).metadata;
  const { client, machines: kind } = management;
  await client.delete(kind, machine.metadata, { preconditions: { uid, resourceVersion }, signal });
  const message = `Replacing the Machine, because ${loss.why}`;
  log.info({ machine: keyOf(machine), reason: loss.reason }, client.dryRun ? asDryRun(message) : message);
  events.emit({ kind, object: machine.metadata, reason: "Replacing", message });
}
