import type { GcpCall, GcpLedger } from "../../api/gcp-ledger.ts";
import type { CloudMachine, NodeGroup } from "../../api/node-group.ts";
import type { ClusterCache } from "../../capacity/cluster-cache.ts";
import type { Compute } from "../../cloud/gcp/compute.ts";
import { errorOfOperation } from "../../cloud/gcp/errors.ts";
import { isGoingOff, isOff, isStarting, lastSegment, type Vm } from "../../cloud/gcp/resources.ts";
import { isMember, unlisted } from "../../inventory/inventory.ts";
import { eachOf } from "../../runtime/collections.ts";
import { TerminalError } from "../../runtime/errors.ts";
import type { Log } from "../../runtime/log.ts";
import type { Clock } from "../../runtime/time.ts";
import { fateOf, settleDeletions } from "./calls.ts";
import type { GcpSpec } from "./overrides.ts";
import { Ownership } from "./ownership.ts";
import { type GcpGroup, machineOfLaunch, machineOfVm, type Outcome } from "./reading.ts";
import { straysOf } from "./strays.ts";
import { openZones } from "./zones.ts";

interface ReaderDeps {
  compute: Compute;
  clusterName: string;
  cache: ClusterCache;
  log: Log;
  clock: Clock;
}

interface Scope {
  spec: GcpSpec;
  ownership: Ownership;
  signal: AbortSignal;
}

const AT_ONCE = 10;

/** The VMs that are listed as on, and that we do not know of or last saw on their way out. Each with its zone. */
function surprises(
  { status }: NodeGroup,
  known: Map<string, string>,
  vms: Map<string, Vm>,
): [string, string][] {
  const left = new Set(status?.machines?.filter((one) => !isMember(one)).map(({ id }) => id));
  return [...vms.values()]
    .filter((vm) => !isOff(vm) && !isGoingOff(vm) && (!known.has(vm.name) || left.has(vm.name)))
    .map(({ name, zone }) => [name, lastSegment(zone)]);
}

/** Reads a group's VMs. A listing can lag, so where it lacks a VM or shows one too many, that VM is asked for by name. */
export class VmReader {
  readonly #deps: ReaderDeps;
  /** Where each group's VMs were when we first read it: retained ones can be outside its present zones. */
  readonly #foundIn = new Map<string, string[]>();

  constructor(deps: ReaderDeps) {
    this.#deps = deps;
  }

  async read(group: NodeGroup, signal: AbortSignal): Promise<GcpGroup> {
    const scope = this.#scopeOf(group, signal);
    const { spec, ownership } = scope;
    const ledger = group.status?.ledger?.gcp ?? {};
    const { launches = [], deletions = [] } = ledger;
    const known = this.#knownVms(group, [...launches, ...deletions]);
    const vms = await this.#list(scope, [
      ...spec.zones,
      ...known.values(),
      ...(await this.#firstZones(group, scope)),
    ]);

    const outcomes = await this.#outcomes(scope, ledger, vms);
    const ended = [...launches, ...deletions].filter(({ requestId }) => outcomes.has(requestId));
    const doubtful = new Map([
      ...[...known].filter(([name]) => !vms.has(name) || ended.some((call) => call.name === name)),
      ...surprises(group, known, vms),
    ]);
    await eachOf([...doubtful], AT_ONCE, async ([name, zone]) => {
      const vm = await this.#deps.compute.getVm({ project: spec.project, zone, name }, signal);
      if (vm && ownership.covers(vm)) vms.set(name, vm);
      else vms.delete(name);
    });

    const now = this.#deps.clock.now();
    const deleting = new Set(
      settleDeletions(deletions, { vms, outcomes })
        .filter(({ operation, failure }) => operation && !failure)
        .map(({ name }) => name),
    );
    const unborn = launches.filter(({ name }) => !vms.has(name));
    const awaited = unborn.filter((launch) => fateOf(launch, { vms, outcomes }, now).kind === "pending");
    const machines = [
      ...[...vms.values()].map((vm) => machineOfVm(spec, vm, deleting.has(vm.name))),
      ...awaited.map((launch) => machineOfLaunch(spec, launch)),
    ];
    return {
      name: `gce://${spec.project}/${group.metadata.name}`,
      machines: [...machines, ...(await this.#goneStrays(group, scope, machines))],
      // The planner counts on no node in a zone that is out of stock.
      zones: openZones(spec.zones, ledger.zones, now),
      shapeKey: `${spec.instanceTemplate} ${spec.provisioningModel}`,
      rebalancesZones: false,
      spec,
      ownership,
      vms,
      outcomes,
      spentTokenIds: unborn.flatMap((launch) => (awaited.includes(launch) ? [] : (launch.tokenId ?? []))),
    };
  }

  forget({ metadata }: NodeGroup): void {
    this.#foundIn.delete(metadata.uid);
  }

  #scopeOf({ metadata, spec }: NodeGroup, signal: AbortSignal): Scope {
    const { clusterName } = this.#deps;
    if (!spec.gcp) throw new Error(`NodeGroup ${metadata.name} has no spec.gcp`);
    if (clusterName) return { spec: spec.gcp, ownership: new Ownership(clusterName, metadata.name), signal };
    throw new TerminalError(
      "NoClusterName",
      "A GCP group labels its VMs with the cluster's name. Start the controller with --cluster-name.",
    );
  }

  /** Each name with its zone. */
  #knownVms({ metadata, status }: NodeGroup, calls: GcpCall[]): Map<string, string> {
    const machines = [
      ...(status?.machines ?? []),
      ...unlisted(metadata.name, [], this.#deps.cache, "running"),
    ];
    return new Map([
      ...machines
        .filter(({ providerId }) => providerId.startsWith("gce:"))
        .map(({ id, zone }) => [id, zone] as const),
      ...calls.map(({ name, zone }) => [name, zone] as const),
    ]);
  }

  async #goneStrays(
    { metadata }: NodeGroup,
    { spec: { project }, signal }: Scope,
    listed: CloudMachine[],
  ): Promise<CloudMachine[]> {
    const { compute, cache } = this.#deps;
    const ids = new Set(listed.map(({ id }) => id));
    const strays = straysOf(metadata.name, project, cache.nodes.list()).filter(({ id }) => !ids.has(id));
    const gone: CloudMachine[] = [];
    await eachOf(strays, AT_ONCE, async (stray) => {
      if (!(await compute.getVm({ project, zone: stray.zone, name: stray.id }, signal))) gone.push(stray);
    });
    return gone;
  }

  async #firstZones({ metadata }: NodeGroup, { spec, ownership, signal }: Scope): Promise<string[]> {
    const zones =
      this.#foundIn.get(metadata.uid) ??
      (await this.#deps.compute.zonesWith(spec.project, ownership.filter, signal));
    this.#foundIn.set(metadata.uid, zones);
    return zones;
  }

  async #list({ spec: { project }, ownership, signal }: Scope, zones: string[]): Promise<Map<string, Vm>> {
    const listings = [...new Set(zones)].map((zone) =>
      this.#deps.compute.listVms({ project, zone }, ownership.filter, signal),
    );
    const vms = (await Promise.all(listings)).flat().filter((vm) => ownership.covers(vm));
    return new Map(vms.map((vm) => [vm.name, vm]));
  }

  /** Asks only after the operations whose progress the listing does not show. */
  async #outcomes(
    { spec: { project }, signal }: Scope,
    { launches = [], deletions = [] }: GcpLedger,
    vms: Map<string, Vm>,
  ): Promise<Map<string, Outcome>> {
    const { compute, log } = this.#deps;
    const shows = ({ name }: GcpCall, test: (vm: Vm) => boolean): boolean => {
      const vm = vms.get(name);
      return vm !== undefined && test(vm);
    };
    const unclear = [
      ...launches.filter((call) => !shows(call, (vm) => isStarting(vm) || vm.status === "RUNNING")),
      ...deletions.filter((call) => shows(call, (vm) => !isGoingOff(vm))),
    ];
    const outcomes = new Map<string, Outcome>();
    await eachOf(unclear, AT_ONCE, async ({ zone, operation: name, requestId, failure }) => {
      if (!name || failure) return;
      const operation = await compute.getOperation({ project, zone }, name, signal);
      if (!operation || operation.status === "DONE")
        outcomes.set(requestId, { error: operation && errorOfOperation(operation) });
      // A failed poll says nothing of the outcome, and must not hold up the rest of the group.
    }).catch((error) => log.debug({ error }, "Could not read an operation"));
    return outcomes;
  }
}
