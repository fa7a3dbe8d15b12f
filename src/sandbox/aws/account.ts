import { type Clock, SECOND, systemClock } from "../../runtime/time.ts";
import { seededRandom } from "../faults.ts";
import type { CloudOptions } from "../machine.ts";
import type { Group, HookWait, Member } from "./autoscaling/group.ts";
import type { LaunchConfiguration } from "./autoscaling/launch-configurations.ts";
import type { Instance } from "./ec2/instance.ts";
import type { LaunchData } from "./ec2/launch-data.ts";
import type { LaunchTemplate } from "./ec2/templates.ts";
import type { NodeGroup } from "./eks/node-group.ts";
import type { Subscription } from "./messaging/delivery.ts";
import type { Rule } from "./messaging/event-bridge.ts";
import type { Queue } from "./messaging/queue.ts";
import type { MetadataServer } from "./metadata/server.ts";
import type { AwsSettings } from "./settings.ts";
import type { Parameter } from "./ssm.ts";

/** Plain data, so that a copy can serve stale reads. */
export interface Fleet {
  instances: Map<string, Instance>;
  groups: Map<string, Group>;
}

/** An event on the default EventBridge bus. */
export interface BusEvent {
  source: string;
  type: string;
  resources: string[];
  detail: object;
}

/** How a service tells those that are built on it. */
export interface Listeners {
  instanceChanged(instance: Instance): void;
  groupChanged(group: Group): void;
  hookOpened(group: Group, member: Member, wait: HookWait): void;
  event(event: BusEvent): void;
  /** Sends to a queue or topic. Returns false if there is none with this ARN. */
  message(arn: string, body: string): boolean;
}

/** All that exists in the one region of the one account. */
export class Account implements Fleet {
  readonly instances = new Map<string, Instance>();
  readonly groups = new Map<string, Group>();
  readonly templates = new Map<string, LaunchTemplate>();
  readonly launchConfigurations = new Map<string, LaunchConfiguration>();
  /** Every version of each, the oldest first. */
  readonly parameters = new Map<string, Parameter[]>();
  readonly metadata = new Map<string, MetadataServer>();
  readonly nodeGroups = new Map<string, NodeGroup>();
  readonly queues = new Map<string, Queue>();
  readonly topics = new Map<string, Subscription[]>();
  readonly rules = new Map<string, Rule>();
  readonly options: CloudOptions;
  readonly clock: Clock;
  readonly settings: AwsSettings;
  readonly notify: Listeners;
  readonly random: () => number;
  /** Where its API is served. */
  url = "";
  closed = false;
  metadataDefaults: LaunchData["MetadataOptions"] = {};
  /** EBS encryption by default. */
  encryptsVolumes = false;
  #addresses = 0;
  readonly #timers = new Set<() => void>();

  constructor(options: CloudOptions, settings: AwsSettings, listeners: Listeners) {
    this.options = options;
    this.clock = options.clock ?? systemClock;
    this.settings = settings;
    this.notify = listeners;
    this.random = seededRandom(options.seed ?? Math.random() * 2 ** 32);
  }

  now(): number {
    return this.clock.now();
  }

  date(): Date {
    return new Date(this.now());
  }

  after(seconds: number, act: () => void): void {
    if (this.closed) return;
    const cancel = this.clock.after(Math.max(seconds * SECOND, 0), () => {
      this.#timers.delete(cancel);
      act();
    });
    this.#timers.add(cancel);
  }

  /** An id such as `i-0123456789abcdef0`. */
  newId(prefix: string): string {
    return `${prefix}-0${Array.from({ length: 16 }, () => Math.floor(this.random() * 16).toString(16)).join("")}`;
  }

  newAddress(): string {
    const serial = this.#addresses++;
    const subnet = Math.floor(serial / 240) + 1;
    return `10.${subnet >> 8}.${subnet & 255}.${(serial % 240) + 10}`;
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const cancel of this.#timers) cancel();
    await Promise.all([...this.metadata.values()].map((server) => server.close()));
  }
}
