import { GCE_LABELS } from "../../../api/gce-marks.ts";
import type { GcpCall, GcpLedger } from "../../../api/gcp-ledger.ts";
import { eachOf } from "../../../runtime/collections.ts";
import type { Log } from "../../../runtime/log.ts";
import { type Clock, SECOND } from "../../../runtime/time.ts";
import type { Compute } from "../client/compute.ts";
import { errorOfOperation } from "../client/errors.ts";
import { isGoingOff, isOff, isStarting, type Vm, type ZoneRef } from "../client/resources.ts";
import type { Outcome } from "./operations.ts";
import type { Ownership } from "./ownership.ts";
import { ReadCache } from "./read-cache.ts";

/** What one group expects of one zone. */
export interface ZoneQuery extends ZoneRef {
  ownership: Ownership;
  /** The names of the VMs that the group has had, or has asked for. */
  known: ReadonlySet<string>;
  /** Those of them that were last seen stopping or gone. */
  left: ReadonlySet<string>;
  calls: Required<Pick<GcpLedger, "launches" | "deletions">>;
  signal: AbortSignal;
}

export interface ZoneReading {
  vms: Map<string, Vm>;
  outcomes: Map<string, Outcome>;
  unverified: Vm[];
}

const AT_ONCE = 10;
/** So a zone is listed at most 30 times a minute, however many groups there are. */
const LISTING_MS = 2 * SECOND;

/** A listing can lag, so where it lacks a VM or shows one too many, that VM is asked for by name. */
export class ZoneReader {
  readonly #compute: Compute;
  readonly #log: Log;
  readonly #listings: ReadCache<Vm[]>;

  constructor(compute: Compute, log: Log, clock: Clock) {
    this.#compute = compute;
    this.#log = log;
    this.#listings = new ReadCache(clock);
  }

  /** Rejects unless the reading is complete. */
  async read(query: ZoneQuery): Promise<ZoneReading> {
    const { project, zone, ownership, known, left, calls, signal } = query;
    const listed = await this.#listings.get(`${project}/${zone}`, LISTING_MS, () =>
      this.#compute.listVms({ project, zone }, `labels.${GCE_LABELS.group}:*`, signal),
    );
    const vms = new Map(listed.filter((vm) => ownership.owns(vm)).map((vm) => [vm.name, vm]));
    const unverified = new Map(listed.filter((vm) => ownership.isUnverified(vm)).map((vm) => [vm.name, vm]));
    const outcomes = await this.#outcomes(query, vms);
    const isUnexpected = (vm: Vm): boolean =>
      !isOff(vm) && !isGoingOff(vm) && (!known.has(vm.name) || left.has(vm.name));
    const ended = [...calls.launches, ...calls.deletions].filter(({ requestId }) => outcomes.has(requestId));
    const toConfirm = new Set([
      ...[...known].filter((name) => !vms.has(name)),
      ...[...ended, ...[...vms.values()].filter(isUnexpected)].map(({ name }) => name),
    ]);
    await eachOf([...toConfirm], AT_ONCE, async (name) => {
      const vm = await this.#compute.getVm({ project, zone, name }, signal);
      if (vm && ownership.owns(vm)) vms.set(name, vm);
      else vms.delete(name);
      if (vm && ownership.isUnverified(vm)) unverified.set(name, vm);
      else unverified.delete(name);
    });
    return { vms, outcomes, unverified: [...unverified.values()] };
  }

  /** Polls only the operations whose progress the listing does not show. */
  async #outcomes(
    { project, zone, calls, signal }: ZoneQuery,
    vms: Map<string, Vm>,
  ): Promise<Map<string, Outcome>> {
    const shows = ({ name }: GcpCall, test: (vm: Vm) => boolean): boolean => {
      const vm = vms.get(name);
      return vm !== undefined && test(vm);
    };
    const unclear = [
      ...calls.launches.filter((call) => !shows(call, (vm) => isStarting(vm) || vm.status === "RUNNING")),
      ...calls.deletions.filter((call) => shows(call, (vm) => !isGoingOff(vm))),
    ];
    const outcomes = new Map<string, Outcome>();
    await eachOf(unclear, AT_ONCE, async ({ operation: name, requestId, failure }) => {
      if (!name || failure) return;
      const operation = await this.#compute.getOperation({ project, zone }, name, signal);
      if (!operation || operation.status === "DONE")
        outcomes.set(requestId, { error: operation && errorOfOperation(operation) });
      // A failed poll says nothing of the outcome, and must not block the rest of the group.
    }).catch((error) => this.#log.debug({ error }, "Could not read an operation"));
    return outcomes;
  }
}
