import { formatDuration, HOUR, SECOND } from "../../runtime/time.ts";
import type { UpcomingMaintenance } from "./metadata-values.ts";
import type { Operations } from "./operations.ts";
import { inTurn, isLive, shutDown, start, terminationAction, unattended } from "./power.ts";
import type { Project, Run, Vm } from "./project.ts";
import { hasLongNotice } from "./scheduling.ts";

const fateOf = (vm: Vm): string => (terminationAction(vm) === "DELETE" ? "deleted" : "stopped");

function record(operations: Operations, { path, instance }: Vm, type: string, statusMessage: string): void {
  operations.begin({ type, target: path, targetId: instance.id, caller: "system", statusMessage });
}

/** Returns a sentence that says what will happen. */
export function preempt(project: Project, operations: Operations, vm: Vm): string {
  const { name, status, scheduling } = vm.instance;
  if (vm.preempted) return `${name} is already being preempted.`;
  if (status === "STOPPING" || status === "TERMINATED") throw new Error(`${name} is not running.`);

  const { preemptionSeconds, longNoticeSeconds, preemptionRecordSeconds } = project.settings;
  vm.preempted = true;
  void project
    .wait(preemptionRecordSeconds)
    .then(() => record(operations, vm, "compute.instances.preempted", "Instance was preempted."));
  const { run } = vm;
  if (!run) return `${name} was preempted while starting, and will be ${fateOf(vm)}.`;

  run.metadata.update({ preempted: true });
  const twoBoots = Math.min(2 * project.options.bootSeconds, 120);
  const noticeSeconds = hasLongNotice(scheduling) ? Math.max(longNoticeSeconds, twoBoots) : 0;
  const reclaim = async (): Promise<void> => {
    if (noticeSeconds > 0) await project.wait(noticeSeconds);
    await inTurn(project, vm, async () => {
      if (!isLive(vm, run)) return;
      await shutDown(project, vm, {
        action: terminationAction(vm),
        cause: "cloud",
        seconds: preemptionSeconds,
      });
    });
  };
  unattended(reclaim());
  const remaining = formatDuration((noticeSeconds + preemptionSeconds) * SECOND);
  return `${name} was preempted, and will be ${fateOf(vm)} in ${remaining}.`;
}

/** Host maintenance. Returns a sentence that says what will happen. */
export function maintain(project: Project, operations: Operations, vm: Vm): string {
  const { name, scheduling } = vm.instance;
  const { run } = vm;
  if (!run || !isLive(vm, run)) throw new Error(`${name} is not running.`);
  if (run.inMaintenance) return `${name} already has maintenance under way.`;
  run.inMaintenance = true;

  const { migrationNoticeSeconds, terminationNoticeSeconds } = project.settings;
  if (scheduling.onHostMaintenance === "MIGRATE") {
    void migrate(project, operations, vm, run);
    return `${name} will be live-migrated in ${formatDuration(migrationNoticeSeconds * SECOND)}, and keeps running.`;
  }
  unattended(terminate(project, operations, vm, run));
  const fate = scheduling.automaticRestart ? "restarted" : fateOf(vm);
  return `${name} will be ${fate} for host maintenance in ${formatDuration(terminationNoticeSeconds * SECOND)}.`;
}

async function migrate(project: Project, operations: Operations, vm: Vm, run: Run): Promise<void> {
  const { metadata } = run;
  if (metadata.maintenanceWatched) metadata.update({ maintenanceEvent: "MIGRATE_ON_HOST_MAINTENANCE" });
  await project.wait(project.settings.migrationNoticeSeconds);
  if (!isLive(vm, run)) return;
  metadata.maintenanceWatched = false;
  metadata.update({ maintenanceEvent: "NONE" });
  run.inMaintenance = false;
  record(
    operations,
    vm,
    "compute.instances.migrateOnHostMaintenance",
    "Instance migrated during maintenance.",
  );
}

function windowFrom(startsAt: number): UpcomingMaintenance {
  const windowStartTime = new Date(startsAt).toISOString();
  return {
    maintenanceStatus: "PENDING",
    type: "SCHEDULED",
    canReschedule: "false",
    windowStartTime,
    latestWindowStartTime: windowStartTime,
    windowEndTime: new Date(startsAt + 4 * HOUR).toISOString(),
  };
}

async function terminate(project: Project, operations: Operations, vm: Vm, run: Run): Promise<void> {
  const seconds = project.settings.terminationNoticeSeconds;
  const window = windowFrom(project.now + seconds * SECOND);
  run.metadata.update({ maintenanceEvent: "TERMINATE_ON_HOST_MAINTENANCE", upcomingMaintenance: window });
  await project.wait(seconds);
  await inTurn(project, vm, async () => {
    if (!isLive(vm, run)) return;
    run.metadata.update({ upcomingMaintenance: { ...window, maintenanceStatus: "ONGOING" } });
    record(
      operations,
      vm,
      "compute.instances.terminateOnHostMaintenance",
      "Instance terminated for maintenance.",
    );
    const { automaticRestart } = vm.instance.scheduling;
    await shutDown(project, vm, {
      action: automaticRestart ? "STOP" : terminationAction(vm),
      cause: "cloud",
    });
    if (automaticRestart) await start(project, vm, false);
  });
}
