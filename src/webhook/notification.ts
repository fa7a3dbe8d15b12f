import { Time } from "./template/time.ts";
import { StringMap, Struct, type Value } from "./template/values.ts";

/** What a template sees, under the names that aws-node-termination-handler gives it. */
export interface Notification {
  EventID: string;
  Kind: string;
  NodeName: string;
  Monitor?: string;
  Description?: string;
  State?: string;
  StartTime?: Date;
  EndTime?: Date;
  NodeLabels?: Readonly<Record<string, string>>;
  Pods?: readonly string[];
  InProgress?: boolean;
  NodeProcessed?: boolean;
  InstanceID?: string;
  InstanceType?: string;
  InstanceLifeCycle?: string;
  ProviderID?: string;
  AutoScalingGroupName?: string;
  IsManaged?: boolean;
  AccountId?: string;
  Region?: string;
  AvailabilityZone?: string;
  PublicHostname?: string;
  PublicIP?: string;
  LocalHostname?: string;
  LocalIP?: string;
}

const timeOf = (date?: Date): Time =>
  date && !Number.isNaN(date.getTime()) ? new Time(date.getTime()) : new Time();

/** A field that is not set has Go's zero value. */
export function templateData(from: Partial<Notification>): Struct {
  const fields: Record<keyof Notification, Value | undefined> = {
    EventID: from.EventID,
    Kind: from.Kind,
    NodeName: from.NodeName,
    Monitor: from.Monitor,
    Description: from.Description,
    State: from.State,
    StartTime: timeOf(from.StartTime),
    EndTime: timeOf(from.EndTime),
    NodeLabels: new StringMap(Object.entries(from.NodeLabels ?? {})),
    Pods: [...(from.Pods ?? [])],
    InProgress: from.InProgress ?? false,
    NodeProcessed: from.NodeProcessed ?? false,
    InstanceID: from.InstanceID,
    InstanceType: from.InstanceType,
    InstanceLifeCycle: from.InstanceLifeCycle,
    ProviderID: from.ProviderID,
    AutoScalingGroupName: from.AutoScalingGroupName,
    IsManaged: from.IsManaged ?? false,
    AccountId: from.AccountId,
    Region: from.Region,
    AvailabilityZone: from.AvailabilityZone,
    PublicHostname: from.PublicHostname,
    PublicIP: from.PublicIP,
    LocalHostname: from.LocalHostname,
    LocalIP: from.LocalIP,
  };
  return new Struct(new Map(Object.entries(fields).map(([name, value]) => [name, value ?? ""])));
}
