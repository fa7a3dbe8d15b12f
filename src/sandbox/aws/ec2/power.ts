import type { Account } from "../account.ts";
import { MetadataServer } from "../metadata/server.ts";
import { type Cause, type Instance, type InstanceState, instanceArn, isGone } from "./instance.ts";
import { machineSpecOf } from "./machine-spec.ts";

/** Begins a change of power. Returns a scheduler whose steps are dropped once another change begins. */
function begin(account: Account, instance: Instance): (seconds: number, step: () => void) => void {
  const epoch = ++instance.powerEpoch;
  instance.bootedAt = undefined;
  return (seconds, step) => account.after(seconds, () => instance.powerEpoch === epoch && step());
}

function setState(account: Account, instance: Instance, state: InstanceState): void {
  instance.state = state;
  account.notify.event({
    source: "aws.ec2",
    type: "EC2 Instance State-change Notification",
    resources: [instanceArn(instance.id)],
    detail: { "instance-id": instance.id, state },
  });
  account.notify.instanceChanged(instance);
}

async function finishBoot(account: Account, instance: Instance): Promise<void> {
  const epoch = instance.powerEpoch;
  if (!instance.bare) {
    const server = account.metadata.get(instance.id) ?? new MetadataServer(instance, account);
    account.metadata.set(instance.id, server);
    await server.listening;
    if (instance.powerEpoch !== epoch || account.closed) return;
    account.options.host.powerOn(machineSpecOf(instance, server.url));
  }
  instance.bootedAt = account.now();
  account.notify.instanceChanged(instance);
}

export function boot(account: Account, instance: Instance, bootSeconds: number): void {
  const after = begin(account, instance);
  const provisionSeconds = Math.min(account.settings.provisionSeconds, bootSeconds);
  instance.launchedAt = account.date();
  setState(account, instance, "pending");
  after(provisionSeconds, () => {
    setState(account, instance, "running");
    after(bootSeconds - provisionSeconds, () => void finishBoot(account, instance));
  });
}

/** EC2 shows a rebooting instance as `running` throughout. */
export function reboot(account: Account, instance: Instance): void {
  if (instance.state !== "running") return;
  begin(account, instance)(account.settings.shutdownSeconds, () => void finishBoot(account, instance));
}

export function stop(account: Account, instance: Instance, cause: Cause, hibernate = false): void {
  if (instance.state !== "running") return;
  const after = begin(account, instance);
  setState(account, instance, "stopping");
  after(account.settings.shutdownSeconds, () => {
    account.options.host.powerOff(instance.id, { state: hibernate ? "hibernated" : "stopped", ...cause });
    account.metadata.get(instance.id)?.revokeTokens();
    setState(account, instance, "stopped");
  });
}

export function terminate(account: Account, instance: Instance, cause: Cause): void {
  if (isGone(instance)) return;
  const { id } = instance;
  const after = begin(account, instance);
  setState(account, instance, "shutting-down");
  after(account.settings.shutdownSeconds, () => {
    if (!instance.bare) account.options.host.powerOff(id, { state: "terminated", ...cause });
    void account.metadata.get(id)?.close();
    account.metadata.delete(id);
    setState(account, instance, "terminated");
    after(account.settings.lingerSeconds, () => account.instances.delete(id));
  });
}
