// Starting, stopping and deleting a VM: the only changes to its status, and the only calls to the host.

import { addressOf } from "../kubelet/node-object.ts";
import type { PowerOff } from "../machine.ts";
import { checkQuota, checkStock, checkSubnet } from "./capacity.ts";
import { pathOf, timestamp } from "./catalog.ts";
import { notFound, OperationError } from "./errors.ts";
import { attributesOf, machineSpecOf } from "./machine-spec.ts";
import { MetadataServer } from "./metadata-server.ts";
import type { Project, Run, Vm } from "./project.ts";
import { runLimitSeconds } from "./scheduling.ts";

export interface Shutdown extends Omit<PowerOff, "state"> {
  action: "STOP" | "DELETE";
  /** How long the operating system keeps running. */
  seconds?: number;
}

/** Runs `change` once the VM's earlier changes have ended. It fails if one of those deleted the VM. */
export function inTurn(project: Project, vm: Vm, change: () => Promise<void>): Promise<void> {
  const done = vm.turn.then(() => {
    if (project.vms.get(vm.path) === vm) return change();
    throw new OperationError(404, "RESOURCE_NOT_FOUND", notFound(vm.path).message);
  });
  vm.turn = done.catch(() => {});
  return done;
}

/** For changes that the cloud makes by itself, whose failure has no operation to show it. */
export function unattended(change: Promise<void>): void {
  void change.catch((error) => {
    if (!(error instanceof OperationError)) throw error;
  });
}

/** Whether `run` is still going, and no shutdown has begun. */
export const isLive = (vm: Vm, run: Run): boolean => vm.run === run && vm.instance.status === "RUNNING";

export const terminationAction = ({ instance }: Vm): Shutdown["action"] =>
  instance.scheduling.instanceTerminationAction ?? "STOP";

/** Resolves at `RUNNING`; the operating system comes up later. A first start that fails leaves nothing. */
export async function start(project: Project, vm: Vm, first: boolean): Promise<void> {
  const { options, settings } = project;
  const bootSeconds = first ? options.bootSeconds : options.resumeSeconds;
  const provisionSeconds = Math.min(settings.provisionSeconds, bootSeconds);
  project.update(vm, { status: "PROVISIONING" });
  try {
    checkQuota(project, vm);
    if (first) checkSubnet(project);
    await project.wait(provisionSeconds / 2);
    checkStock(project, vm);
  } catch (error) {
    vm.preempted = false;
    if (first) erase(project, vm, true);
    else project.update(vm, { status: "TERMINATED" });
    throw error;
  }
  const [nic, ...others] = vm.instance.networkInterfaces;
  const networkIP = addressOf(machineSpecOf(vm, ""));
  project.update(vm, { status: "STAGING", networkInterfaces: [{ ...nic, networkIP }, ...others] });
  await project.wait(provisionSeconds / 2);

  const run = await openRun(project, vm);
  if (vm.preempted) {
    await shutDown(project, vm, { action: terminationAction(vm), cause: "cloud", seconds: 0 });
    throw new OperationError(400, "RESOURCE_NOT_READY", "Instance failed to start due to preemption.");
  }
  project.update(vm, { status: "RUNNING", lastStartTimestamp: timestamp(project.now) });
  void boot(project, vm, run, bootSeconds - provisionSeconds);
  unattended(enforceRunLimit(project, vm, run));
}

async function openRun(project: Project, vm: Vm): Promise<Run> {
  const { id, name, scheduling } = vm.instance;
  const metadata = await MetadataServer.start(
    {
      id,
      name,
      scheduling,
      zone: vm.zone,
      machineType: vm.type.name,
      attributes: attributesOf(vm),
      token: name,
    },
    () => project.settings.metadataFault,
  );
  if (project.closed) await metadata.close();
  vm.run = { metadata, booted: false, inMaintenance: false };
  return vm.run;
}

async function boot(project: Project, vm: Vm, run: Run, seconds: number): Promise<void> {
  await project.wait(seconds);
  if (!isLive(vm, run)) return;
  run.booted = true;
  const cutOff = project.settings.zoneFaults.some(
    ({ zone, kind }) => zone === vm.zone && kind === "neverJoins",
  );
  project.options.host.powerOn({
    ...machineSpecOf(vm, run.metadata.url),
    ...(cutOff && { neverJoins: true }),
  });
}

async function enforceRunLimit(project: Project, vm: Vm, run: Run): Promise<void> {
  const seconds = runLimitSeconds(vm.instance.scheduling, project.now);
  if (seconds === undefined) return;
  await project.wait(seconds);
  await inTurn(project, vm, async () => {
    if (isLive(vm, run)) await shutDown(project, vm, { action: terminationAction(vm), cause: "cloud" });
  });
}

export async function shutDown(project: Project, vm: Vm, shutdown: Shutdown): Promise<void> {
  const { action, seconds = project.settings.shutdownSeconds, ...origin } = shutdown;
  const { run } = vm;
  if (run) {
    project.update(vm, { status: "STOPPING" });
    await project.wait(seconds);
    vm.run = undefined;
  }
  if (run?.booted || action === "DELETE") {
    const state = action === "DELETE" ? "terminated" : "stopped";
    project.options.host.powerOff(vm.instance.id, { state, ...origin });
  }
  await run?.metadata.close();
  await project.wait(project.settings.releaseSeconds);
  vm.preempted = false;
  if (action === "DELETE") erase(project, vm, false);
  else if (run) project.update(vm, { status: "TERMINATED", lastStopTimestamp: timestamp(project.now) });
}

function erase(project: Project, vm: Vm, withEveryDisk: boolean): void {
  project.remove(vm);
  for (const { source, autoDelete } of vm.instance.disks) {
    const path = pathOf(source);
    const disk = project.disks.get(path);
    if (autoDelete || withEveryDisk) project.disks.delete(path);
    else if (disk) project.disks.set(path, { ...disk, users: undefined });
  }
}
