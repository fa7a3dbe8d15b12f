import { formatDuration, SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { ACCOUNT_ID, REGION } from "../catalog.ts";
import { BY_CLOUD, hostnameOf, type Instance, instanceArn, type Maintenance } from "./instance.ts";
import { reboot, stop, terminate } from "./power.ts";

function announce(account: Account, instance: Instance, type: string, detail: object = {}): void {
  const { id } = instance;
  account.notify.event({
    source: "aws.ec2",
    type,
    resources: [instanceArn(id)],
    detail: { "instance-id": id, ...detail },
  });
  account.notify.instanceChanged(instance);
}

export function reclaim(account: Account, instance: Instance): string {
  if (!instance.reclaimAt) {
    const seconds = account.settings.spotNoticeSeconds;
    instance.reclaimAt = new Date(account.now() + seconds * SECOND);
    announce(account, instance, "EC2 Spot Instance Interruption Warning", { "instance-action": "terminate" });
    account.after(seconds, () => terminate(account, instance, BY_CLOUD));
  }
  const left = formatDuration(instance.reclaimAt.getTime() - account.now());
  return `EC2 has sent ${hostnameOf(instance)} a Spot notice, and will terminate it in ${left}.`;
}

export function adviseRebalance(account: Account, instance: Instance): string {
  instance.rebalanceAdvisedAt ??= account.date();
  announce(account, instance, "EC2 Instance Rebalance Recommendation");
  return `EC2 has sent ${hostnameOf(instance)} a rebalance recommendation. It keeps running unless something acts on that.`;
}

export function scheduleMaintenance(
  account: Account,
  instance: Instance,
  code: Maintenance["code"] = "system-reboot",
): string {
  const seconds = account.settings.maintenanceNoticeSeconds;
  const notBefore = new Date(account.now() + seconds * SECOND);
  const event: Maintenance = { id: account.newId("instance-event"), code, notBefore, state: "active" };
  instance.maintenance.push(event);
  const eventTypeCode = `AWS_EC2_${code.toUpperCase().replace("-", "_")}_SCHEDULED`;
  account.notify.event({
    source: "aws.health",
    type: "AWS Health Event",
    resources: [instance.id],
    detail: {
      eventArn: `arn:aws:health:${REGION}::event/EC2/${eventTypeCode}/${event.id}`,
      service: "EC2",
      eventTypeCode,
      eventTypeCategory: "scheduledChange",
      statusCode: "upcoming",
      startTime: notBefore.toUTCString(),
      affectedAccount: ACCOUNT_ID,
      affectedEntities: [{ entityValue: instance.id }],
    },
  });
  account.after(seconds, () => endMaintenance(account, instance, event, "completed"));
  return `EC2 has scheduled maintenance (${code}) for ${hostnameOf(instance)}, to begin in ${formatDuration(seconds * SECOND)}.`;
}

/** To complete it is to carry it out. */
export function endMaintenance(
  account: Account,
  instance: Instance,
  event: Maintenance,
  state: "completed" | "canceled",
): void {
  if (event.state !== "active") return;
  event.state = state;
  if (state === "canceled" || event.code === "system-maintenance") return;
  if (event.code.endsWith("-reboot")) reboot(account, instance);
  else stop(account, instance, BY_CLOUD);
}
