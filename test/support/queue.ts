import { randomUUID } from "node:crypto";

/** An EventBridge event, as a queue gets it. */
export const event = (source: string, type: string, detail: object, fields: object = {}) => ({
  version: "0",
  id: randomUUID(),
  "detail-type": type,
  source,
  time: new Date().toISOString().replace(/\.\d+/, ""),
  detail,
  ...fields,
});

export const spotWarning = (id: string, fields?: object) =>
  event(
    "aws.ec2",
    "EC2 Spot Instance Interruption Warning",
    { "instance-id": id, "instance-action": "terminate" },
    fields,
  );

export const rebalance = (id: string) =>
  event("aws.ec2", "EC2 Instance Rebalance Recommendation", { "instance-id": id });

export const stateChange = (id: string, state: string, fields?: object) =>
  event("aws.ec2", "EC2 Instance State-change Notification", { "instance-id": id, state }, fields);

export const health = (ids: string[], detail: object = {}) =>
  event("aws.health", "AWS Health Event", {
    service: "EC2",
    eventTypeCategory: "scheduledChange",
    affectedEntities: ids.map((entityValue) => ({ entityValue })),
    ...detail,
  });

export const hookDetail = (id: string, fields: object = {}) => ({
  LifecycleActionToken: randomUUID(),
  AutoScalingGroupName: "workers",
  LifecycleHookName: "drain",
  EC2InstanceId: id,
  LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
  ...fields,
});

export const hookEvent = (id: string, fields?: object) =>
  event("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", hookDetail(id, fields));

export const insideSns = (message: unknown) => ({ Type: "Notification", Message: JSON.stringify(message) });

export const TEST_NOTIFICATION = { Event: "autoscaling:TEST_NOTIFICATION", AutoScalingGroupName: "workers" };
