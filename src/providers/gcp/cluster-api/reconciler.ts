import { ANNOTATIONS } from "../../../api/marks.ts";
import { keyOf, type Node } from "../../../api/objects.ts";
import type { Store } from "../../../kube/store.ts";
import { WorkQueue } from "../../../kube/work-queue.ts";
import type { Compute } from "../client/compute.ts";
import { type Vm, type VmRef, vmRefOf } from "../client/resources.ts";
import { diagnose, type Loss } from "./diagnosis.ts";
import type { Membership } from "./membership.ts";
import type { Machine } from "./objects.ts";
import {
  checkMachine,
  isMarked,
  mark,
  type ReplaceDeps,
  replace,
  skipReasonOf,
  skipsDrain,
} from "./replace.ts";
import { machineSkipReason } from "./skip-reasons.ts";
import { freeVolumes } from "./volumes.ts";

export interface ReconcilerDeps extends ReplaceDeps {
  compute: Pick<Compute, "getVm" | "listVms">;
  machines: Store<Machine>;
  nodes: Store<Node>;
  membership: Membership;
  maxReplacing: number;
}

/** Spot VMs read back as preemptible too. */
const SPOT_FILTER = "scheduling.preemptible = true";

const agentRecord = (node: Node | undefined): string | undefined =>
  node?.metadata.annotations?.[ANNOTATIONS.agentRecord];

/** Caches and listings only pick the Machines to look at; `replace.ts` decides on fresh reads. */
export class MachineReconciler {
  readonly #deps: ReconcilerDeps;
  readonly #queue: WorkQueue;
  /** UIDs of Machines that are not checked again: they are not Spot, or a dry run has reported them. */
  readonly #ignored = new Set<string>();
  /** UIDs of Machines that we deleted, which the cache may not show yet. */
  readonly #deleted = new Set<string>();
  /** UIDs of lost Machines that wait for --cluster-api-max-replacing. */
  readonly #waiting = new Set<string>();

  constructor(deps: ReconcilerDeps) {
    const { machines, nodes, log, signal } = deps;
    this.#deps = deps;
    // One at a time, so that the limit is never exceeded.
    const work = (key: string): Promise<undefined> => this.#reconcile(key);
    this.#queue = new WorkQueue({ name: "Checking Machine", log, signal, concurrency: 1, work });

    const byNode = machines.index(({ status }) => status?.nodeRef?.name, signal);
    nodes.onChange((node, previous) => {
      if (!previous || (node && agentRecord(node) === agentRecord(previous))) return;
      for (const machine of byNode(previous.metadata.name)) this.#queue.add(keyOf(machine));
    }, signal);
    machines.onChange((machine, previous) => {
      if (!previous || machine?.metadata.uid === previous.metadata.uid) return;
      for (const uids of [this.#ignored, this.#deleted, this.#waiting]) uids.delete(previous.metadata.uid);
    }, signal);
  }

  /** Lists each zone in use, and queues the Machines that look lost. One zone's failure stops no other. */
  async resync(): Promise<void> {
    const { compute, signal } = this.#deps;
    const listings = new Map<string, Promise<Map<string, Vm>>>();
    const listed = async (ref: VmRef): Promise<Vm | undefined> => {
      const place = `${ref.project}/${ref.zone}`;
      const listing =
        listings.get(place) ??
        compute.listVms(ref, SPOT_FILTER, signal).then((vms) => new Map(vms.map((vm) => [vm.name, vm])));
      listings.set(place, listing);
      return (await listing).get(ref.name);
    };
    await Promise.all(
      this.#candidates().map(async (machine) => {
        const ref = vmRefOf(machine.spec.providerID);
        const suspect = ref && (isMarked(machine) || diagnose(await listed(ref), this.#nodeOf(machine)));
        if (suspect) this.#queue.add(keyOf(machine));
      }),
    );
  }

  #nodeOf({ spec, status }: Machine): Node | undefined {
    const node = this.#deps.nodes.get(status?.nodeRef?.name ?? "");
    return node?.spec?.providerID === spec.providerID ? node : undefined;
  }

  #ours(): Machine[] {
    const { membership, machines } = this.#deps;
    return membership.select(machines.list(), (machine) => this.#nodeOf(machine) !== undefined);
  }

  #candidates(): Machine[] {
    return this.#ours().filter(
      (machine) =>
        !this.#ignored.has(machine.metadata.uid) &&
        !machineSkipReason(machine) &&
        !(machine.metadata.deletionTimestamp && skipsDrain(machine)),
    );
  }

  #atLimit(): boolean {
    const deleting = this.#ours().filter(
      (machine) =>
        this.#deleted.has(machine.metadata.uid) || (machine.metadata.deletionTimestamp && isMarked(machine)),
    );
    return deleting.length >= this.#deps.maxReplacing;
  }

  async #reconcile(key: string): Promise<undefined> {
    const deps = this.#deps;
    const { client, machines: kind } = deps.management;
    const cached = this.#candidates().find((machine) => keyOf(machine) === key);
    if (
      !cached ||
      (this.#waiting.has(cached.metadata.uid) && !cached.metadata.deletionTimestamp && this.#atLimit())
    )
      return;
    const machine = await client.get(kind, cached.metadata, { signal: deps.signal });
    if (machine?.metadata.uid !== cached.metadata.uid) return;

    const loss = await checkMachine(machine, deps);
    if (loss === "NotSpot") this.#ignored.add(machine.metadata.uid);
    else if (loss) await this.#remediate(machine, loss);
    // A crash between marking and deleting must not leave a Machine that recovered without its drain.
    else if (!machine.metadata.deletionTimestamp) await mark(machine, undefined, deps);
  }

  async #remediate(machine: Machine, loss: Loss): Promise<void> {
    const deps = this.#deps;
    const skipReason = await skipReasonOf(machine, deps);
    if (skipReason) return this.#reportSkipped(machine, skipReason);
    // The next resync finds it again.
    if (loss.skipDrain && !(await freeVolumes(machine, deps))) return;
    const { uid, deletionTimestamp } = machine.metadata;
    if (deletionTimestamp) {
      if (loss.skipDrain) await mark(machine, loss, deps);
      return;
    }
    if (this.#atLimit()) {
      this.#waiting.add(uid);
      return this.#reportSkipped(
        machine,
        `--cluster-api-max-replacing allows ${deps.maxReplacing} at a time`,
      );
    }
    await replace(machine, loss, deps);
    (deps.management.client.dryRun ? this.#ignored : this.#deleted).add(uid);
  }

  #reportSkipped({ metadata }: Machine, why: string): undefined {
    const { events, management } = this.#deps;
    const message = `The Machine is lost, and is not replaced now, because ${why}`;
    events.emit({
      kind: management.machines,
      object: metadata,
      reason: "NotReplacing",
      message,
      warning: true,
    });
  }
}
