import { LABELS } from "../../api/marks.ts";
import type { Compute } from "../../cloud/gcp/compute.ts";
import type { MachineShape } from "../../cloud/provider.ts";
import { type Clock, MINUTE } from "../../runtime/time.ts";
import { type Blueprint, countGpus, type GcpSpec } from "./overrides.ts";

/** A template never changes, but it can be deleted and made again under its name. */
const FRESH_MS = MINUTE;

/** Keeps the templates in use at hand, so that a replacement does not wait for one. */
export class Blueprints {
  readonly #compute: Compute;
  readonly #clock: Clock;
  readonly #known = new Map<string, { blueprint: Blueprint; at: number }>();

  constructor(compute: Compute, clock: Clock) {
    this.#clock = clock;
    this.#compute = compute;
  }

  async get(spec: GcpSpec, signal: AbortSignal): Promise<Blueprint> {
    const { project, instanceTemplate, zones } = spec;
    for (const [old, { at }] of this.#known) if (this.#clock.now() - at > FRESH_MS) this.#known.delete(old);
    const key = `${project}/${instanceTemplate}`;
    const known = this.#known.get(key);
    if (known) return known.blueprint;

    const { properties } = await this.#compute.getTemplate(project, instanceTemplate, signal);
    const machineType = await this.#compute.getMachineType(
      { project, zone: zones[0] ?? "" },
      properties.machineType,
      signal,
    );
    const blueprint = { properties, machineType };
    this.#known.set(key, { blueprint, at: this.#clock.now() });
    return blueprint;
  }
}

export function shapeOf(spec: GcpSpec, blueprint: Blueprint): MachineShape {
  const { properties, machineType } = blueprint;
  const diskGiB = properties.disks?.find(({ boot }) => boot)?.initializeParams?.diskSizeGb;
  const gpus = countGpus(blueprint);
  return {
    instanceType: machineType.name,
    architecture: machineType.architecture === "ARM64" ? "arm64" : "amd64",
    cpus: machineType.guestCpus,
    memoryMiB: machineType.memoryMb,
    diskGiB: diskGiB === undefined ? undefined : Number(diskGiB),
    labels: { [LABELS.lifecycle]: spec.provisioningModel === "Spot" ? "spot" : "on-demand" },
    taints: [],
    resources: gpus > 0 ? { "nvidia.com/gpu": String(gpus) } : {},
  };
}
