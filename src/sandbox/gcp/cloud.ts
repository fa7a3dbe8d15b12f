import { serveOnLoopback } from "../loopback.ts";
import type { CloudOptions, InterruptionKind, SimulatedCloud } from "../machine.ts";
import { ComputeApi } from "./api.ts";
import { PROJECT } from "./catalog.ts";
import { Credentials } from "./credentials.ts";
import { maintain, preempt } from "./interruptions.ts";
import type { MetadataServer } from "./metadata-server.ts";
import { type Operation, Operations } from "./operations.ts";
import { type Disk, type Instance, Project, type Vm } from "./project.ts";
import { defaultSettings, type GcpSettings } from "./settings.ts";
import { addWorkersTemplate } from "./templates.ts";

export type { GcpSettings };

export interface SimulatedGcp extends SimulatedCloud {
  /** Change these at any time. */
  readonly settings: GcpSettings;
  /** As `env`, but calls made with it are recorded under `caller`. `env` itself is the caller `user`. */
  envFor(caller: string): Record<string, string>;
  /** Copies of the true state: no fault or lag applies, and no call is recorded. */
  instances(): Instance[];
  disks(): Disk[];
  operations(): Operation[];
  /** The metadata server of a running VM. */
  metadataOf(machineId: string): MetadataServer | undefined;
}

export async function startGcp(
  options: CloudOptions & { settings?: Partial<GcpSettings> },
): Promise<SimulatedGcp> {
  const settings = { ...defaultSettings(), ...options.settings };
  const project = new Project(options, settings);
  addWorkersTemplate(project);
  const operations = new Operations(project);
  const api = new ComputeApi(project, operations);
  const server = await serveOnLoopback((request, response) => api.handle(request, response));
  const credentials = await Credentials.start();

  const envFor = (caller: string): Record<string, string> => ({
    NODETIDE_GCP_ENDPOINT: server.url,
    GCE_METADATA_HOST: credentials.hostFor(caller),
    GOOGLE_CLOUD_PROJECT: PROJECT,
  });
  const findVm = (id: string): Vm | undefined =>
    [...project.vms.values()].find((vm) => vm.instance.id === id);

  function interrupt(machineId: string, kind: InterruptionKind): string {
    const vm = findVm(machineId);
    if (!vm) throw new Error(`Compute Engine has no VM with the id ${machineId}.`);
    if (kind === "rebalance") {
      throw new Error("Compute Engine sends no rebalance recommendations. Use preempt or maintenance.");
    }
    return (kind === "maintenance" ? maintain : preempt)(project, operations, vm);
  }

  return {
    settings,
    env: envFor("user"),
    envFor,
    calls: api.calls,
    interrupt,
    instances: () => [...project.vms.values()].map(({ instance }) => structuredClone(instance)),
    disks: () => structuredClone([...project.disks.values()]),
    operations: () => structuredClone(operations.all()),
    metadataOf: (machineId) => findVm(machineId)?.run?.metadata,
    async close() {
      await Promise.all([project.close(), server.close(), credentials.close()]);
    },
  };
}
