import type { CloudMachine, NodeGroup } from "../../../api/node-group.ts";
import type { Node } from "../../../api/objects.ts";
import type { ClusterCache } from "../../../cluster/cluster-cache.ts";
import { isMember, unlisted } from "../../../inventory/inventory.ts";
import { eachOf } from "../../../runtime/collections.ts";
import type { Log } from "../../../runtime/log.ts";
import type { Clock } from "../../../runtime/time.ts";
import type { Compute } from "../client/compute.ts";
import { GcpError, isTransient } from "../client/errors.ts";
import { lastSegment, type Vm } from "../client/resources.ts";
import type { InstanceTemplates } from "./instance-templates.ts";
import type { GcpSpec } from "./overrides.ts";
import { type Cluster, Ownership } from "./ownership.ts";
import { type GcpGroup, groupOf, providerIdOf } from "./reading.ts";
import { unlabelledMachines } from "./unlabelled-nodes.ts";
import { ZoneReader, type ZoneReading } from "./zone-reader.ts";

interface ReaderDeps {
  compute: Compute;
  templates: InstanceTemplates;
  cluster(): Promise<Cluster>;
  cache: ClusterCache;
  log: Log;
  clock: Clock;
}

interface Scope {
  group: NodeGroup;
  spec: GcpSpec;
  ownership: Ownership;
  signal: AbortSignal;
}

/** Reads a group's VMs zone by zone, so that a zone which does not answer does not block the others. */
export class VmReader {
  readonly #deps: ReaderDeps;
  readonly #zones: ZoneReader;
  /** Where each group's VMs were when we first read it: retained ones can be outside its present zones. */
  readonly #foundIn = new Map<string, string[]>();

  constructor(deps: ReaderDeps) {
    this.#deps = deps;
    this.#zones = new ZoneReader(deps.compute, deps.log, deps.clock);
  }

  async read(group: NodeGroup, signal: AbortSignal): Promise<GcpGroup> {
    const { templates, cache, clock } = this.#deps;
    const scope = await this.#scopeOf(group, signal);
    const { spec, ownership } = scope;
    const known = this.#knownVms(group);
    const unlabelled = unlabelledMachines(group.metadata.name, spec.project, cache.nodes.list());
    const occupied = new Set([...known.values(), ...(await this.#firstZones(scope))]);

    const readings = new Map<string, ZoneReading>();
    const failures = new Map<string, GcpError>();
    const zones = [...new Set([...spec.zones, ...occupied, ...unlabelled.map(({ zone }) => zone)])].sort();
    await eachOf(zones, zones.length, async (zone) => {
      try {
        readings.set(zone, await this.#readZone(scope, zone, known));
      } catch (error) {
        if (!(error instanceof GcpError) || signal.aborted) throw error;
        failures.set(zone, error);
      }
    });
    const permanent = [...failures.values()].find((error) => !isTransient(error));
    if (readings.size === 0 && permanent) throw permanent;

    const readable = spec.zones.filter((zone) => readings.has(zone));
    const template = await templates.read(spec, readable, signal);
    // A zone with a permanent error, where the group never had a VM, is taken to be empty.
    const unreadZones = zones.filter(
      (zone) => failures.has(zone) && (occupied.has(zone) || isTransient(failures.get(zone))),
    );
    const parts = { spec, ownership, readings: [...readings.values()], failures, unreadZones, template };
    const cloud = groupOf(group, parts, clock.now());
    const unexplained = unlabelled.filter(
      ({ id, zone }) => readings.has(zone) && !cloud.machines.some((machine) => machine.id === id),
    );
    return { ...cloud, machines: [...cloud.machines, ...(await this.#gone(scope, unexplained))] };
  }

  forget({ metadata }: NodeGroup): void {
    this.#foundIn.delete(metadata.uid);
  }

  async #scopeOf(group: NodeGroup, signal: AbortSignal): Promise<Scope> {
    const { name } = group.metadata;
    const spec = group.spec.gcp;
    if (!spec) throw new Error(`NodeGroup ${name} has no spec.gcp`);
    const nodesOf = (vm: Vm): Node[] =>
      this.#deps.cache.nodesOfMachine(providerIdOf(spec.project, lastSegment(vm.zone), vm.name));
    return { group, spec, ownership: new Ownership(await this.#deps.cluster(), name, nodesOf), signal };
  }

  /** Each name with its zone. */
  #knownVms({ metadata, status }: NodeGroup): Map<string, string> {
    const { launches = [], deletions = [] } = status?.ledger?.gcp ?? {};
    const machines = [
      ...(status?.machines ?? []),
      ...unlisted(metadata.name, [], this.#deps.cache, "running"),
    ];
    return new Map([
      ...machines
        .filter(({ providerId }) => providerId.startsWith("gce:"))
        .map(({ id, zone }) => [id, zone] as const),
      ...[...launches, ...deletions].map(({ name, zone }) => [name, zone] as const),
    ]);
  }

  #readZone(scope: Scope, zone: string, known: Map<string, string>): Promise<ZoneReading> {
    const { group, spec, ownership, signal } = scope;
    const { launches = [], deletions = [] } = group.status?.ledger?.gcp ?? {};
    const isHere = (call: { zone: string }): boolean => call.zone === zone;
    return this.#zones.read({
      project: spec.project,
      zone,
      ownership,
      known: new Set([...known.keys()].filter((name) => known.get(name) === zone)),
      left: new Set(group.status?.machines?.filter((one) => !isMember(one)).map(({ id }) => id)),
      calls: { launches: launches.filter(isHere), deletions: deletions.filter(isHere) },
      signal,
    });
  }

  async #gone({ spec: { project }, signal }: Scope, unlabelled: CloudMachine[]): Promise<CloudMachine[]> {
    const { compute, log } = this.#deps;
    const gone: CloudMachine[] = [];
    await eachOf(unlabelled, 10, async (machine) => {
      if (!(await compute.getVm({ project, zone: machine.zone, name: machine.id }, signal)))
        gone.push(machine);
    }).catch((error) => log.debug({ error }, "Could not read the VM of a Node that is in no group"));
    return gone;
  }

  async #firstZones({ group: { metadata }, spec, ownership, signal }: Scope): Promise<string[]> {
    if (!this.#foundIn.has(metadata.uid)) {
      try {
        const vms = await this.#deps.compute.findVms(spec.project, ownership.filter, signal);
        const zones = vms.filter((vm) => ownership.owns(vm)).map(({ zone }) => lastSegment(zone));
        this.#foundIn.set(metadata.uid, [...new Set(zones)]);
      } catch (error) {
        if (!isTransient(error)) throw error;
      }
    }
    return this.#foundIn.get(metadata.uid) ?? [];
  }
}
