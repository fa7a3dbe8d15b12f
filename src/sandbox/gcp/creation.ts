// From the body of an insert to a VM and its disks.

import { isOffered } from "./capacity.ts";
import { findMachineType, lastSegment, link, pathOf, resourceName, timestamp } from "./catalog.ts";
import { alreadyExists, invalid, OperationError } from "./errors.ts";
import { originOf } from "./images.ts";
import { inTurn, start } from "./power.ts";
import { type Disk, fingerprint, type Instance, type Project, type Vm } from "./project.ts";
import { admitScheduling, hasLongNotice, resolveScheduling } from "./scheduling.ts";
import type { InstanceRequest, Metadata } from "./schema.ts";

export interface NewVm {
  vm: Vm;
  disks: Disk[];
}

/** What an insert needs besides `compute.instances.create`. */
export function permissionsFor(request: InstanceRequest): string[] {
  const { disks, networkInterfaces, serviceAccounts } = request;
  const needed = {
    "compute.disks.create": true,
    "compute.disks.setLabels": disks.some((disk) => disk.initializeParams.labels),
    "compute.images.useReadOnly": disks.some((disk) => disk.initializeParams.sourceImage),
    "compute.subnetworks.use": true,
    "compute.subnetworks.useExternalIp": networkInterfaces.some((nic) => nic.accessConfigs?.length),
    "compute.instances.setLabels": Object.keys(request.labels ?? {}).length,
    "compute.instances.setMetadata": request.metadata?.items?.length,
    "compute.instances.setTags": request.tags?.items?.length,
    "compute.instances.setDeletionProtection": request.deletionProtection,
    "compute.instances.setServiceAccount": serviceAccounts?.length,
    "iam.serviceAccounts.actAs": serviceAccounts?.length,
  };
  return Object.entries(needed).flatMap(([permission, applies]) => (applies ? [permission] : []));
}

export function withLabels(
  labels: Record<string, string> = {},
): Pick<Instance, "labels" | "labelFingerprint"> {
  const entries = Object.entries(labels).sort();
  return { labels: entries.length > 0 ? labels : undefined, labelFingerprint: fingerprint(entries) };
}

export function withMetadata({ items = [] }: Metadata = {}): Pick<Instance, "metadata"> {
  return {
    metadata: {
      kind: "compute#metadata",
      fingerprint: fingerprint(items),
      items: items.length > 0 ? items : undefined,
    },
  };
}

/** The name at the end of `url`, which must lead into this zone's `collection`. */
function zonalName(url: string, collection: string, field: string): string {
  const path = pathOf(url);
  if (path.startsWith(`${collection}/`)) return path.slice(collection.length + 1);
  throw invalid(field, url, `The URL is malformed. It must have the form '${collection}/NAME'.`);
}

function newDisks(project: Project, zone: string, { name, disks }: InstanceRequest): Disk[] {
  return disks.map(({ initializeParams: { diskType, diskSizeGb = "10", sourceImage, labels } }, index) => {
    const types = `zones/${zone}/diskTypes`;
    const field = `resource.disks[${index}].initializeParams.diskType`;
    const diskName = index === 0 ? name : `${name}-${index}`;
    return {
      kind: "compute#disk",
      id: project.newId(),
      name: diskName,
      selfLink: link(`zones/${zone}/disks/${diskName}`),
      creationTimestamp: timestamp(project.now),
      zone: link(`zones/${zone}`),
      status: "READY",
      sizeGb: diskSizeGb,
      type: link(`${types}/${diskType ? zonalName(diskType, types, field) : "pd-standard"}`),
      ...originOf(project, sourceImage),
      labels,
      users: [link(`zones/${zone}/instances/${name}`)],
    };
  });
}

/** Makes the checks that refuse an insert at once, and changes nothing. */
export function planVm(project: Project, zone: string, request: InstanceRequest): NewVm {
  const types = `zones/${zone}/machineTypes`;
  const type = findMachineType(zonalName(request.machineType, types, "resource.machineType"));
  if (!type || !isOffered(project, type, zone)) {
    throw invalid(
      "resource.machineType",
      request.machineType,
      `Machine type with name '${lastSegment(request.machineType)}' does not exist in zone '${zone}'.`,
    );
  }
  const scheduling = admitScheduling(project, resolveScheduling(request, type));
  const disks = newDisks(project, zone, request);
  const path = `zones/${zone}/instances/${request.name}`;
  if (project.vms.has(path)) throw alreadyExists(path);

  const instance: Instance = {
    kind: "compute#instance",
    id: project.newId(),
    selfLink: link(path),
    creationTimestamp: timestamp(project.now),
    zone: link(`zones/${zone}`),
    status: "PROVISIONING",
    deletionProtection: false,
    ...request,
    ...withLabels(request.labels),
    ...withMetadata(request.metadata),
    machineType: link(`${types}/${type.name}`),
    scheduling,
    disks: disks.map(({ selfLink, sizeGb }, index) => ({
      source: selfLink,
      boot: index === 0,
      autoDelete: request.disks[index]?.autoDelete ?? false,
      diskSizeGb: sizeGb,
    })),
  };
  return { vm: { path, zone, type, instance, turn: Promise.resolve(), preempted: false }, disks };
}

/** Takes the name at once, and resolves when the VM is `RUNNING`. */
export async function createVm(project: Project, { vm, disks }: NewVm): Promise<void> {
  const taken = disks.map(({ selfLink }) => pathOf(selfLink)).find((path) => project.disks.has(path));
  if (taken) {
    throw new OperationError(
      409,
      "RESOURCE_ALREADY_EXISTS",
      `The resource '${resourceName(taken)}' already exists`,
    );
  }
  if (project.settings.longNotice === "fails" && hasLongNotice(vm.instance.scheduling)) {
    throw new OperationError(400, "UNSUPPORTED_OPERATION", "Preemption notice duration is not supported.");
  }
  project.add(vm);
  for (const disk of disks) project.disks.set(pathOf(disk.selfLink), disk);
  await inTurn(project, vm, () => start(project, vm, true));
}
