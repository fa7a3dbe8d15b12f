import type { CloudMachine, NodeGroup } from "../../../api/node-group.ts";
import type { Node } from "../../../api/objects.ts";
import type { ClusterCache } from "../../../cluster/cluster-cache.ts";
import { isMember, unlisted } from "../../../inventory/inventory.ts";
import { eachOf } from "../../../runtime/collections.ts";
import type { Log } from "../../../runtime/log.ts";
import type { Clock } from "../../../runtime/time.ts";
import type { Compute } from "../client/compute.ts";
import { GcpError, isPassing } from "../client/errors.ts";
import { lastSegment, type Vm } from "../client/resources.ts";
import type { Blueprints } from "./blueprints.ts";
import type { GcpSpec } from "./overrides.ts";
import { type Cluster, Ownership } from "./ownership.ts";
import { type GcpGroup, groupOf, providerIdOf } from "./reading.ts";
import { straysOf } from "./strays.ts";
import { ZoneReader, type ZoneReading } from "./zone-reader.ts";

interface ReaderDeps {
  compute: Compute;
  blueprints: Blueprints;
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

/** Reads a group's VMs zone by zone, so that a zone which does not answer holds up no other. */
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
    const { blueprints, cache, clock } = this.#deps;
    const scope = await this.#scopeOf(group, signal);
    const { spec, ownership } = scope;
    const known = this.#knownVms(group);
    const strays = straysOf(group.metadata.name, spec.project, cache.nodes.list());
    const occupied = new Set([...known.values(), ...(await this.#firstZones(scope))]);

    const readings = new Map<string, ZoneReading>();
    const failures = new Map<string, GcpError>();
    const zones = [...new Set([...spec.zones, ...occupied, ...strays.map(({ zone }) => zone)])].sort();
    await eachOf(zones, zones.length, async (zone) => {
      try {
        readings.set(zone, await this.#readZone(scope, zone, known));
      } catch (error) {
        if (!(error instanceof GcpError) || signal.aborted) throw error;
        failures.set(zone, error);
      }
    });
    const lasting = [...failures.values()].find((error) => !isPassing(error));
    if (readings.size === 0 && lasting) throw lasting;

    const readable = spec.zones.filter((zone) => readings.has(zone));
    const template = await blueprints.read(spec, readable, signal);
    // A zone that refuses us for good, and where we have had nothing, hides no VM.
    const unreadZones = zones.filter(
      (zone) => failures.has(zone) && (occupied.has(zone) || isPassing(failures.get(zone))),
    );
    const parts = { spec, ownership, readings: [...readings.values()], failures, unreadZones, template };
    const cloud = groupOf(group, parts, clock.now());
    const unexplained = strays.filter(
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

  async #gone({ spec: { project }, signal }: Scope, strays: CloudMachine[]): Promise<CloudMachine[]> {
    const { compute, log } = this.#deps;
    const gone: CloudMachine[] = [];
    await eachOf(strays, 10, async (stray) => {
      if (!(await compute.getVm({ project, zone: stray.zone, name: stray.id }, signal))) gone.push(stray);
    }).catch((error) => log.debug({ error }, "Could not read the VM of a Node that is in no group"));
    return gone;
  }

  async #firstZones({ group: { metadata }, spec, ownership, signal }: Scope): Promise<string[]> {
    if (!this.#foundIn.has(metadata.uid)) {
      try {
        const vms = await this.#deps.compute.findVms(spec.project, ownership.filter, signal);
        const zones = vms.filter((vm) => ownership.covers(vm)).map(({ zone }) => lastSegment(zone));
        this.#foundIn.set(metadata.uid, [...new Set(zones)]);
      } catch (error) {
        if (!isPassing(error)) throw error;
      }
    }
    return this.#foundIn.get(metadata.uid) ?? [];
  }
}
