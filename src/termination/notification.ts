import type { Node } from "../api/objects.ts";
import { INSTANCE_TYPE, REGION, ZONE } from "../api/well-known-labels.ts";
import type { Notification } from "../webhook/notification.ts";
import { HANDLER_NAMES } from "./handler-names.ts";
import type { Notice } from "./notice.ts";

/** The notice as a webhook template sees it. The Node fills in what the source did not say. */
export function notificationOf(notice: Notice & { since?: number }, node: Node): Notification {
  const labels = node.metadata.labels ?? {};
  const address = (type: string): string | undefined =>
    node.status?.addresses?.find((each) => each.type === type)?.address;
  const stated = Object.entries(notice.details ?? {}).filter(([, value]) => value !== undefined);
  return {
    EventID: notice.eventId,
    Kind: HANDLER_NAMES[notice.reason].kind,
    Description: notice.description,
    NodeName: notice.nodeName,
    NodeLabels: labels,
    InstanceID: notice.instanceId,
    ProviderID: node.spec?.providerID,
    StartTime: new Date(notice.deadline ?? notice.since ?? Date.now()),
    InProgress: true,
    InstanceType: labels[INSTANCE_TYPE],
    Region: labels[REGION],
    AvailabilityZone: labels[ZONE],
    LocalHostname: address("InternalDNS"),
    LocalIP: address("InternalIP"),
    PublicHostname: address("ExternalDNS"),
    PublicIP: address("ExternalIP"),
    ...Object.fromEntries(stated),
  };
}

/** What the termination handler puts on each of its Events. */
export function eventAnnotationsOf(about: Notification): Record<string, string> {
  return {
    "account-id": about.AccountId ?? "",
    "availability-zone": about.AvailabilityZone ?? "",
    "instance-id": about.InstanceID ?? "",
    ...(about.InstanceLifeCycle && { "instance-life-cycle": about.InstanceLifeCycle }),
    "instance-type": about.InstanceType ?? "",
    "local-hostname": about.LocalHostname ?? "",
    "local-ipv4": about.LocalIP ?? "",
    "public-hostname": about.PublicHostname ?? "",
    "public-ipv4": about.PublicIP ?? "",
    region: about.Region ?? "",
  };
}
