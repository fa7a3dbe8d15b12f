import { createHash } from "node:crypto";
import { type Clock, SECOND, systemClock } from "../../runtime/time.ts";
import { seededRandom } from "../faults.ts";
import type { CloudOptions } from "../machine.ts";
import type { MachineType } from "./catalog.ts";
import type { MetadataServer } from "./metadata-server.ts";
import type { InstanceRequest, Metadata, Properties, Scheduling } from "./schema.ts";
import type { GcpSettings } from "./settings.ts";

export interface Resource {
  kind: string;
  id: string;
  name: string;
  selfLink: string;
  creationTimestamp: string;
}

/** A VM as the API shows it. `TERMINATED` means stopped. */
export interface Instance extends Resource, Omit<InstanceRequest, "disks"> {
  networkInterfaces: (InstanceRequest["networkInterfaces"][number] & { networkIP?: string })[];
  zone: string;
  status: "PROVISIONING" | "STAGING" | "RUNNING" | "STOPPING" | "TERMINATED";
  scheduling: Scheduling;
  metadata: Metadata;
  labelFingerprint: string;
  disks: { source: string; boot: boolean; autoDelete: boolean; diskSizeGb: string }[];
  lastStartTimestamp?: string;
  lastStopTimestamp?: string;
}

export interface Disk extends Resource {
  zone: string;
  status: "READY";
  sizeGb: string;
  type: string;
  sourceImage?: string;
  sourceImageId?: string;
  labels?: Record<string, string>;
  users?: string[];
}

export interface Image extends Resource {
  status: "READY";
  family?: string;
  deprecated?: { state: string };
}

export interface Template extends Resource {
  properties: Properties;
}

/** One stretch of running, from `RUNNING` to the power cut. */
export interface Run {
  metadata: MetadataServer;
  booted: boolean;
  inMaintenance: boolean;
}

export interface Vm {
  readonly path: string;
  readonly zone: string;
  readonly type: MachineType;
  /** Replaced through `Project.update`, never changed in place. */
  instance: Instance;
  /** The end of the queue of changes to its power state. */
  turn: Promise<unknown>;
  preempted: boolean;
  run?: Run;
}

export const fingerprint = (value: unknown): string =>
  createHash("sha256")
    .update(JSON.stringify(value ?? {}))
    .digest()
    .toString("base64", 0, 8);

/** The project's resources, each keyed by its path, and the clock that they change by. */
export class Project {
  readonly vms = new Map<string, Vm>();
  readonly disks = new Map<string, Disk>();
  /** The oldest first. */
  readonly images = new Map<string, Image>();
  readonly templates = new Map<string, Template>();
  readonly options: CloudOptions;
  readonly settings: GcpSettings;
  readonly random: () => number;
  readonly #clock: Clock;
  #closed = false;
  /** Recent changes, newest first: undoing them gives a stale listing. */
  #changes: { at: number; path: string; before?: Instance }[] = [];

  constructor(options: CloudOptions, settings: GcpSettings) {
    this.options = options;
    this.settings = settings;
    this.random = seededRandom(options.seed ?? Math.random() * 2 ** 32);
    this.#clock = options.clock ?? systemClock;
  }

  get closed(): boolean {
    return this.#closed;
  }

  get now(): number {
    return this.#clock.now();
  }

  /** Too large for a JavaScript number, as real ids are. */
  newId(): string {
    const digits = (): number => 100_000_000 + Math.floor(this.random() * 800_000_000);
    return `${digits()}${digits()}1`;
  }

  /** Never resolves once the cloud has closed, which ends whatever was under way. */
  wait(seconds: number): Promise<void> {
    return new Promise((resolve) => this.#clock.after(seconds * SECOND, () => this.#closed || resolve()));
  }

  add(vm: Vm): void {
    this.#remember(vm.path);
    this.vms.set(vm.path, vm);
  }

  update(vm: Vm, changes: Partial<Instance>): void {
    this.#remember(vm.path);
    vm.instance = { ...vm.instance, ...changes };
  }

  remove(vm: Vm): void {
    this.#remember(vm.path);
    this.vms.delete(vm.path);
  }

  /** What a listing shows, which may be behind the truth. */
  listedInstances(): Instance[] {
    const listed = new Map<string, Instance | undefined>();
    for (const [path, vm] of this.vms) listed.set(path, vm.instance);
    for (const { path, before } of this.#unlistedChanges()) listed.set(path, before);
    return [...listed.values()].filter((instance) => instance !== undefined);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.vms.values()].map((vm) => vm.run?.metadata.close()));
  }

  #unlistedChanges(): { at: number; path: string; before?: Instance }[] {
    const horizon = this.now - this.settings.listLagSeconds * SECOND;
    return this.#changes.filter(({ at }) => at > horizon);
  }

  #remember(path: string): void {
    this.#changes = [
      { at: this.now, path, before: this.vms.get(path)?.instance },
      ...this.#unlistedChanges(),
    ];
  }
}
