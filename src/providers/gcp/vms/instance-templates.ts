import { TerminalError } from "../../../runtime/errors.ts";
import { type Clock, MINUTE, SECOND } from "../../../runtime/time.ts";
import type { Compute } from "../client/compute.ts";
import { GcpError, isTransient } from "../client/errors.ts";
import type { InstanceTemplate, MachineType } from "../client/resources.ts";
import { unofferedTypes } from "./machine-types.ts";
import { type GcpSpec, type ResolvedInstanceTemplate, templateOnlyModelOf } from "./overrides.ts";
import { ReadCache } from "./read-cache.ts";

/** A template never changes, but it can be deleted and made again under its name. */
const TEMPLATE_MS = 30 * SECOND;
const BEFORE_LAUNCH_MS = SECOND;
const MACHINE_TYPE_MS = 10 * MINUTE;

export interface TemplateReading {
  /** The last that could be read. */
  resolved?: ResolvedInstanceTemplate;
  /** Why no VM can be made from it. A `TerminalError`, unless it is transient. */
  error?: Error;
  /** Why `resolved` may be out of date. */
  readError?: Error;
  /** The zones that do not offer its machine type. */
  lackingZones: string[];
}

function asTemplateError(error: GcpError): Error {
  if (isTransient(error)) return error;
  return error.reason === "NotFound"
    ? new TerminalError("NoTemplate", `${error.message} Check spec.gcp.instanceTemplate.`)
    : new TerminalError(error.reason, error.message);
}

function conflictOf(spec: GcpSpec, resolved: ResolvedInstanceTemplate): Error | undefined {
  const model = templateOnlyModelOf(resolved);
  if (!model || spec.provisioningModel !== "Spot") return undefined;
  return new TerminalError(
    "ModelConflict",
    `The template asks for ${model} VMs, and the group for Spot. Remove spec.gcp.provisioningModel, or use another template.`,
  );
}

const keyOf = ({ project, instanceTemplate, machineTypes = [] }: GcpSpec): string =>
  [project, instanceTemplate, ...machineTypes].join("/");

/** Reads templates and their machine types, for all groups together. */
export class InstanceTemplates {
  readonly #compute: Compute;
  readonly #templates: ReadCache<InstanceTemplate>;
  readonly #types: ReadCache<MachineType | undefined>;
  readonly #last = new Map<string, ResolvedInstanceTemplate>();

  constructor(compute: Compute, clock: Clock) {
    this.#compute = compute;
    this.#templates = new ReadCache(clock);
    this.#types = new ReadCache(clock);
  }

  /** What is wrong with a template stops launches and nothing else, so it is returned and not thrown. */
  async read(spec: GcpSpec, zones: string[], signal: AbortSignal): Promise<TemplateReading> {
    try {
      return await this.#read(spec, zones, signal);
    } catch (error) {
      if (!(error instanceof GcpError)) throw error;
      const resolved = this.#last.get(keyOf(spec));
      const fault = resolved && isTransient(error) ? conflictOf(spec, resolved) : asTemplateError(error);
      return { resolved, error: fault, readError: error, lackingZones: [] };
    }
  }

  /** An insert repeats the template's labels and metadata, which must not be those of an earlier template of the same name. */
  isCurrent(spec: GcpSpec, { id }: ResolvedInstanceTemplate, signal: AbortSignal): Promise<boolean> {
    return this.#template(spec, BEFORE_LAUNCH_MS, signal).then((template) => template.id === id, isTransient);
  }

  forget(spec: GcpSpec): void {
    this.#last.delete(keyOf(spec));
  }

  #template(spec: GcpSpec, maxAgeMs: number, signal: AbortSignal): Promise<InstanceTemplate> {
    const read = (): Promise<InstanceTemplate> =>
      this.#compute.getTemplate(spec.project, spec.instanceTemplate, signal);
    return this.#templates.get(keyOf(spec), maxAgeMs, read);
  }

  async #read(spec: GcpSpec, zones: string[], signal: AbortSignal): Promise<TemplateReading> {
    const template = await this.#template(spec, TEMPLATE_MS, signal);
    const names = spec.machineTypes ?? [template.properties.machineType];
    const types = await Promise.all(names.map((name) => this.#readType(spec, name, zones, signal)));
    const lackingZones = zones.filter((zone) => types.every((type) => type.lackingZones.includes(zone)));
    const listed = types
      .flatMap(({ machineType, lackingZones }) => (machineType ? { machineType, lackingZones } : []))
      .sort(({ machineType: a }, { machineType: b }) => a.guestCpus - b.guestCpus || a.memoryMb - b.memoryMb);
    if (listed[0]) {
      const resolved = {
        ...template,
        machineType: listed[0].machineType,
        listed: spec.machineTypes && listed,
      };
      this.#last.set(keyOf(spec), resolved);
      return { resolved, error: conflictOf(spec, resolved), lackingZones };
    }
    if (lackingZones.length < spec.zones.length)
      throw new GcpError("Unavailable", `No zone that could offer ${names.join(" or ")} answers.`);
    const message = unofferedTypes(spec, names).join(" ");
    return { error: new TerminalError("NoMachineType", message), lackingZones };
  }

  async #readType(
    { project }: GcpSpec,
    name: string,
    zones: string[],
    signal: AbortSignal,
  ): Promise<{ machineType?: MachineType; lackingZones: string[] }> {
    const typeIn = (zone: string): Promise<MachineType | undefined> =>
      this.#types.get(`${project}/${zone}/${name}`, MACHINE_TYPE_MS, () =>
        this.#compute.getMachineType({ project, zone }, name, signal),
      );
    const answers = await Promise.allSettled(zones.map(typeIn));
    const lackingZones = zones.filter(
      (_, index) => answers[index]?.status === "fulfilled" && !answers[index].value,
    );
    const [machineType] = answers.flatMap((answer) => (answer.status === "fulfilled" && answer.value) || []);
    const failed = answers.find((answer) => answer.status === "rejected");
    if (!machineType && failed) throw failed.reason;
    return { machineType, lackingZones };
  }
}
