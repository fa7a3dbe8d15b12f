import type { CloudAccess } from "../../access.ts";
import { type Rates, readRates, readSkus } from "./catalog.ts";
import { GcpError, hasReason } from "./errors.ts";

import type {
  Disk,
  Image,
  InstanceTemplate,
  MachineType,
  Operation,
  Vm,
  VmRef,
  ZoneRef,
} from "./resources.ts";
import { BILLING_API, type Call, Rest } from "./rest.ts";

export interface Insert extends ZoneRef {
  /** As in `spec.gcp.instanceTemplate`. */
  template: string;
  /** A repeat with the same id makes no second VM, and returns the first operation. */
  requestId: string;
  /** Laid over the template as a JSON merge patch. */
  overrides: { name: string };
}

interface Page {
  kind?: string;
  items?: Vm[];
  nextPageToken?: string;
  warning?: { code: string; message: string };
}

interface AggregatedPage {
  items?: Record<string, { instances?: Vm[] }>;
  nextPageToken?: string;
}

const zonal = ({ project, zone }: ZoneRef, ...rest: string[]): string[] => [project, "zones", zone, ...rest];

const templatePath = (template: string): string =>
  template.includes("/") ? template : `global/instanceTemplates/${template}`;

/** A 404 can also be about the project, which says nothing of the resource. */
const absentIfNotFound =
  (path: string[]) =>
  (error: unknown): undefined => {
    if (!hasReason(error, "NotFound") || !error.message.includes(path.slice(-2).join("/"))) throw error;
  };

/** The Compute Engine calls that nodetide makes. Each rejects with a GcpError. */
export class Compute {
  readonly #rest: Rest;
  readonly #billing: Rest;

  constructor(access: CloudAccess, endpoint?: string) {
    this.#rest = new Rest(access, endpoint);
    // Whoever points Compute Engine elsewhere expects no call to reach Google.
    this.#billing = new Rest(access, endpoint, BILLING_API);
  }

  /** Rejects where `listRates` would. */
  async probeRates(): Promise<void> {
    await readSkus(this.#billing, 1);
  }

  listRates(): Promise<Rates> {
    return readRates(this.#billing);
  }

  /** Undefined only when Compute Engine says that there is no such VM. */
  getVm(vm: VmRef, signal?: AbortSignal): Promise<Vm | undefined> {
    return this.#get("compute.instances.get", zonal(vm, "instances", vm.name), signal);
  }

  /** All of the zone's matching VMs, or a rejection: never a part. A listing can lag behind `getVm`. */
  async listVms(place: ZoneRef, filter: string, signal?: AbortSignal): Promise<Vm[]> {
    const pages = await this.#listPages<Page>({ path: zonal(place, "instances"), query: { filter }, signal });
    return pages.flatMap(({ kind, items = [], warning }) => {
      if (kind === "compute#instanceList" && !/UNREACHABLE|PARTIAL_SUCCESS/.test(warning?.code ?? ""))
        return items;
      const why = warning?.message ?? "The reply is not a list of VMs.";
      throw new GcpError("Unavailable", `The listing of ${place.zone} is incomplete. ${why}`);
    });
  }

  /** Matching VMs in any zone. One that is out of reach is left out, so this proves no absence. */
  async findVms(project: string, filter: string, signal?: AbortSignal): Promise<Vm[]> {
    const query = { filter, returnPartialSuccess: "true" };
    const pages = await this.#listPages<AggregatedPage>({
      path: [project, "aggregated", "instances"],
      query,
      signal,
    });
    return pages.flatMap(({ items = {} }) => Object.values(items)).flatMap(({ instances = [] }) => instances);
  }

  getTemplate(project: string, template: string, signal?: AbortSignal): Promise<InstanceTemplate> {
    const path = [project, ...templatePath(template).split("/")];
    return this.#rest.read({ permission: "compute.instanceTemplates.get", path, signal });
  }

  /** The family's newest image that is not deprecated. */
  getFamilyImage(project: string, family: string, signal?: AbortSignal): Promise<Image> {
    const path = [project, "global", "images", "family", family];
    return this.#rest.read({ permission: "compute.images.getFromFamily", path, signal });
  }

  /** One that is too new for the listing is left out. */
  async listDisks(place: ZoneRef, names: string[], signal?: AbortSignal): Promise<Disk[]> {
    const query = { filter: names.map((name) => `(name = "${name}")`).join(" OR ") };
    const call = { path: zonal(place, "disks"), query, signal };
    const pages = await this.#listPages<{ items?: Disk[]; nextPageToken?: string }>(
      call,
      "compute.disks.list",
    );
    return pages.flatMap(({ items = [] }) => items);
  }

  /** Undefined when the zone does not offer it. */
  getMachineType(place: ZoneRef, name: string, signal?: AbortSignal): Promise<MachineType | undefined> {
    return this.#get("compute.machineTypes.get", zonal(place, "machineTypes", name), signal);
  }

  /** Undefined in a dry run. */
  insertVm(
    { template, requestId, overrides, ...place }: Insert,
    signal?: AbortSignal,
  ): Promise<Operation | undefined> {
    return this.#rest.write({
      permission: "compute.instances.create",
      method: "POST",
      path: zonal(place, "instances"),
      query: { requestId, sourceInstanceTemplate: `projects/${place.project}/${templatePath(template)}` },
      body: overrides,
      signal,
    });
  }

  /** Undefined when the VM was gone already, and in a dry run. */
  deleteVm(vm: VmRef, requestId: string, signal?: AbortSignal): Promise<Operation | undefined> {
    const path = zonal(vm, "instances", vm.name);
    return this.#rest
      .write<Operation>({
        permission: "compute.instances.delete",
        method: "DELETE",
        path,
        query: { requestId },
        signal,
      })
      .catch(absentIfNotFound(path));
  }

  /** Replaces all of them. Refused if they have changed since `labelFingerprint` was read. */
  async setLabels(
    vm: VmRef,
    body: Pick<Vm, "labels" | "labelFingerprint">,
    signal?: AbortSignal,
  ): Promise<void> {
    const path = zonal(vm, "instances", vm.name, "setLabels");
    await this.#rest.write({ permission: "compute.instances.setLabels", method: "POST", path, body, signal });
  }

  /** Undefined once it has expired. */
  getOperation(place: ZoneRef, name: string, signal?: AbortSignal): Promise<Operation | undefined> {
    return this.#get("compute.zoneOperations.get", zonal(place, "operations", name), signal);
  }

  #get<T>(permission: string, path: string[], signal?: AbortSignal): Promise<T | undefined> {
    return this.#rest.read<T>({ permission, path, signal }).catch(absentIfNotFound(path));
  }

  async #listPages<T extends { nextPageToken?: string }>(
    call: Omit<Call, "permission">,
    permission = "compute.instances.list",
  ): Promise<T[]> {
    const pages: T[] = [];
    do {
      const query = { ...call.query, pageToken: pages.at(-1)?.nextPageToken };
      pages.push(await this.#rest.read<T>({ ...call, permission, query }));
    } while (pages.at(-1)?.nextPageToken);
    return pages;
  }
}
