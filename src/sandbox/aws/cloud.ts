import { serveOnLoopback } from "../loopback.ts";
import type { CloudOptions, InterruptionKind, SimulatedCloud } from "../machine.ts";
import { Account } from "./account.ts";
import { Api } from "./api.ts";
import { findGroup } from "./autoscaling/group.ts";
import { noticeInstance, reviewSoon } from "./autoscaling/scaler.ts";
import { autoscaling } from "./autoscaling/service.ts";
import { REGION } from "./catalog.ts";
import { findInstance, type Maintenance } from "./ec2/instance.ts";
import { adviseRebalance, endMaintenance, reclaim, scheduleMaintenance } from "./ec2/interruptions.ts";
import { ec2 } from "./ec2/service.ts";
import { answerHook } from "./eks/hooks.ts";
import { eks } from "./eks/service.ts";
import { addBareInstances, type BareOptions, type InstanceSummary, summarize } from "./inspection.ts";
import { deliver } from "./messaging/delivery.ts";
import { events, putEvent } from "./messaging/event-bridge.ts";
import { sns } from "./messaging/sns.ts";
import { sqs } from "./messaging/sqs.ts";
import type { MetadataServer } from "./metadata/server.ts";
import { pricing } from "./pricing.ts";
import { type AwsSettings, defaultSettings } from "./settings.ts";
import { ssm } from "./ssm.ts";
import { sts } from "./sts.ts";
import { endpoint } from "./wire/endpoint.ts";

export type { AwsSettings, InstanceSummary };

const SERVICES = { autoscaling, ec2, eks, events, pricing, sns, sqs, ssm, sts };
const INTERRUPTIONS = { spot: reclaim, rebalance: adviseRebalance, maintenance: scheduleMaintenance };
const USER = "user";

export interface SimulatedAws extends SimulatedCloud {
  /** Change these at any time. */
  readonly settings: AwsSettings;
  /**
   * An API call with the SDK's parameters and result, as the caller `user`. No fault, policy or lag applies,
   * and it is not recorded.
   */
  call<Result = Record<string, unknown>>(
    service: keyof typeof SERVICES,
    action: string,
    params?: object,
  ): Promise<Result>;
  /** The true state of every instance that is listed, or of a group's members and pool. */
  instances(group?: string): InstanceSummary[];
  /** Adds running instances that have no host and no metadata service. A group's size rises to match. */
  addBareInstances(count: number, options?: BareOptions): InstanceSummary[];
  /** Tags a group as only AWS itself can, for instance with `aws:cloudformation:stack-name`. */
  setReservedTag(group: string, key: string, value: string): void;
  /** The metadata service of an instance that has booted. */
  metadataOf(machineId: string): MetadataServer | undefined;
  /** As `interrupt` with `maintenance`, which schedules a `system-reboot`, but with any code. */
  scheduleMaintenance(machineId: string, code: Maintenance["code"]): string;
  /** Ends the instance's scheduled maintenance now. To complete it is to carry it out. */
  endMaintenance(machineId: string, state: "completed" | "canceled"): void;
}

export async function startAws(
  options: CloudOptions & { settings?: Partial<AwsSettings> },
): Promise<SimulatedAws> {
  const settings = { ...defaultSettings(), ...options.settings };
  const account: Account = new Account(options, settings, {
    instanceChanged: (instance) => noticeInstance(account, instance),
    groupChanged: (group) => reviewSoon(account, group),
    hookOpened: (group, member, wait) => answerHook(account, group, member, wait),
    event: (event) => putEvent(account, event),
    message: (arn, body) => deliver(account, arn, body),
  });
  const api = new Api(account, SERVICES);
  const server = await serveOnLoopback(endpoint(api));
  account.url = server.url;

  function interrupt(machineId: string, kind: InterruptionKind): string {
    const instance = findInstance(account, machineId);
    if (kind === "preempt") throw new Error("EC2 does not preempt. Use spot, rebalance or maintenance.");
    if (instance.state !== "running") {
      throw new Error(`${machineId} is ${instance.state}: only a running instance can be interrupted.`);
    }
    return INTERRUPTIONS[kind](account, instance);
  }

  return {
    settings,
    env: {
      AWS_ENDPOINT_URL: server.url,
      AWS_REGION: REGION,
      AWS_DEFAULT_REGION: REGION,
      AWS_ACCESS_KEY_ID: USER,
      AWS_SECRET_ACCESS_KEY: "sandbox",
    },
    calls: api.calls,
    interrupt,
    call: async <Result>(service: string, action: string, params = {}) =>
      structuredClone(await api.direct({ service, action, params, caller: USER })) as Result,
    instances: (group) =>
      [...account.instances.values()]
        .map((instance) => summarize(account, instance))
        .filter((summary) => group === undefined || summary.group === group),
    addBareInstances: (count, bare = {}) =>
      addBareInstances(account, count, bare).map((instance) => summarize(account, instance)),
    setReservedTag: (group, key, value) =>
      void findGroup(account, group).tags.set(key, { value, propagate: true }),
    metadataOf: (machineId) => account.metadata.get(machineId),
    scheduleMaintenance: (machineId, code) =>
      scheduleMaintenance(account, findInstance(account, machineId), code),
    endMaintenance(machineId, state) {
      const instance = findInstance(account, machineId);
      for (const event of instance.maintenance) endMaintenance(account, instance, event, state);
    },
    async close() {
      await Promise.all([account.close(), server.close()]);
    },
  };
}
