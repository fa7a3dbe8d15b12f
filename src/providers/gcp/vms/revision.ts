// Finds the outdated VMs of a group with `spec.renewal`. A template never changes, but an image family that it names does.

import { chunks } from "../../../runtime/collections.ts";
import { type Clock, SECOND } from "../../../runtime/time.ts";
import { withoutRevision, withRevision } from "../../revision.ts";
import { RevisionLookups } from "../../revision-lookups.ts";
import type { Compute } from "../client/compute.ts";
import { type Image, type InstanceTemplate, isStarting, lastSegment, type Vm } from "../client/resources.ts";
import type { GcpGroup } from "./reading.ts";

const FAMILY = /(?:^|\/)(?:projects\/([^/]+)\/)?global\/images\/family\/([^/]+)$/;
/** Keeps a listing's filter short. */
const NAMES_AT_ONCE = 40;
const RETRY_MS = 15 * SECOND;

export function imageFamilyOf(
  { properties }: InstanceTemplate,
  home: string,
): { project: string; family: string } | undefined {
  const source = properties.disks?.find(({ boot }) => boot)?.initializeParams?.sourceImage;
  const [, project = home, family] = FAMILY.exec(source ?? "") ?? [];
  return family ? { project, family } : undefined;
}

const bootDiskOf = ({ disks }: Vm): string => lastSegment(disks?.find(({ boot }) => boot)?.source ?? "");

interface BootImage {
  imageId?: string;
  /** Set where its disk was not listed. */
  retryAt?: number;
}

export class RevisionReader {
  readonly #compute: Compute;
  readonly #clock: Clock;
  readonly #families: RevisionLookups<Image>;
  /** By group and VM id. A disk's source never changes, so each is read once. */
  readonly #bootImages = new Map<string, Map<string, BootImage>>();
  readonly #failures = new Map<string, { error: unknown; until: number }>();

  constructor(compute: Compute, clock: Clock) {
    this.#compute = compute;
    this.#clock = clock;
    this.#families = new RevisionLookups(clock);
  }

  /** Never rejects. */
  addTo(cloud: GcpGroup, signal: AbortSignal): Promise<GcpGroup> {
    return this.#read(cloud, signal).catch((error) => withoutRevision(cloud, error));
  }

  forget({ name }: GcpGroup): void {
    this.#bootImages.delete(name);
    this.#failures.delete(name);
  }

  async #read(cloud: GcpGroup, signal: AbortSignal): Promise<GcpGroup> {
    const { resolved, error, readError } = cloud.template;
    if (!resolved || error || readError) throw error ?? readError;
    const named = imageFamilyOf(resolved, cloud.spec.project);
    if (!named) return cloud;
    const { answer, outdated } = await this.#families.judge(`${cloud.name} ${resolved.id}`, {
      ids: [...cloud.vms.keys()],
      read: () => this.#compute.getFamilyImage(named.project, named.family, signal),
      outdatedBy: async ({ id }) => {
        const images = await this.#bootImagesOf(cloud, signal);
        return [...cloud.vms.values()]
          .filter((vm) => (images.get(vm.id)?.imageId ?? id) !== id)
          .map(({ name }) => name);
      },
    });
    for (const machine of cloud.machines) if (machine.outdated) outdated.add(machine.id);
    return withRevision(cloud, `${cloud.revision}/${answer.id}`, outdated);
  }

  async #bootImagesOf(
    { name, spec: { project }, vms }: GcpGroup,
    signal: AbortSignal,
  ): Promise<Map<string, BootImage>> {
    const now = this.#clock.now();
    const failure = this.#failures.get(name);
    if (failure && now < failure.until) throw failure.error;
    const ids = new Set([...vms.values()].map(({ id }) => id));
    const images = new Map(
      [...(this.#bootImages.get(name) ?? [])].filter(
        ([id, { retryAt = Infinity }]) => ids.has(id) && now < retryAt,
      ),
    );
    this.#bootImages.set(name, images);
    const unread = [...vms.values()].filter((vm) => !images.has(vm.id) && !isStarting(vm) && bootDiskOf(vm));
    try {
      for (const zone of new Set(unread.map((vm) => lastSegment(vm.zone)))) {
        const inZone = unread.filter((vm) => lastSegment(vm.zone) === zone);
        for (const some of chunks(inZone, NAMES_AT_ONCE)) {
          const disks = await this.#compute.listDisks({ project, zone }, some.map(bootDiskOf), signal);
          for (const vm of some) {
            const disk = disks.find((one) => one.name === bootDiskOf(vm));
            images.set(vm.id, disk ? { imageId: disk.sourceImageId } : { retryAt: now + RETRY_MS });
          }
        }
      }
    } catch (error) {
      this.#failures.set(name, { error, until: now + RETRY_MS });
      throw error;
    }
    return images;
  }
}
