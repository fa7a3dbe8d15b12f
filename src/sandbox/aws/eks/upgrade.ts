// A version update, in EKS's phases: scale up, replace the old nodes, scale down.

import type { Account } from "../account.ts";
import { updateGroup } from "../autoscaling/configuration.ts";
import {
  countsAsCapacity,
  countsInPool,
  isTerminating,
  type Member,
  membersOf,
} from "../autoscaling/group.ts";
import { matcherFor } from "../autoscaling/launches.ts";
import { terminateMember } from "../autoscaling/lifecycle.ts";
import { isAtRest } from "../autoscaling/replacement.ts";
import { BY_CLOUD } from "../ec2/instance.ts";
import { DRAIN_SECONDS, poll } from "./hooks.ts";
import type { NodeGroup, UpdateError } from "./node-group.ts";

const EKS = "eks";
const JOIN_SECONDS = 900;
const OLD_NODE = { key: "eks.amazonaws.com/nodegroup", value: "unschedulable", effect: "NoSchedule" };
const REMOVAL = { ...BY_CLOUD, reason: "an instance was taken out of service in response to a user request" };

const NOT_JOINED = {
  errorCode: "NodeCreationFailure",
  errorMessage: "Couldn't proceed with upgrade process as new nodes are not joining the node group",
};
const NOT_EVICTED = {
  errorCode: "PodEvictionFailure",
  errorMessage: "Reached max retries while trying to evict pods from nodes in the node group",
};

export class Upgrade {
  readonly #account: Account;
  readonly #nodeGroup: NodeGroup;
  readonly #isCurrent: (member: Member) => boolean;

  /** The group already has its new launch template version. */
  constructor(account: Account, nodeGroup: NodeGroup) {
    this.#account = account;
    this.#nodeGroup = nodeGroup;
    this.#isCurrent = matcherFor(account, nodeGroup.group.config);
  }

  /** Returns why it failed, if it did. `force` ends a node whose pods have not left in time. */
  async run(force: boolean): Promise<UpdateError | undefined> {
    const { group } = this.#nodeGroup;
    for (const member of membersOf(group, countsInPool))
      terminateMember(this.#account, group, member, REMOVAL);
    const zones = new Set(this.#old().map(({ instance }) => instance.zone)).size;
    const surge = zones > 0 ? Math.max(zones, this.#batchSize()) : 0;
    this.#resize(surge, surge);
    const raised = group.config.DesiredCapacity;
    const error = await this.#replaceOld(force);
    await this.#taintOld(false);
    await this.#scaleDown(surge, raised);
    return error;
  }

  async #replaceOld(force: boolean): Promise<UpdateError | undefined> {
    const { nodes } = this.#account.options.host;
    const { group } = this.#nodeGroup;
    while (this.#old().length > 0) {
      if (!(await this.#until(JOIN_SECONDS, () => this.#newAreReady()))) return NOT_JOINED;
      await this.#taintOld(true);
      const batch = this.#old().slice(0, this.#batchSize());
      const drained = await this.#forAll(
        batch,
        async (id) => !nodes || ((await nodes.evictAll(id)) && nodes.setCordon(id, true)),
      );
      if (!drained && !force) return NOT_EVICTED;
      // By id and with no decrement, so protection does not hold it back, and another is launched.
      for (const member of this.#old().filter((one) => batch.includes(one))) {
        terminateMember(this.#account, group, member, REMOVAL);
      }
    }
    return undefined;
  }

  /** It leaves the sizes as they are once someone else has raised the desired one. */
  async #scaleDown(surge: number, raised: number): Promise<void> {
    const { group } = this.#nodeGroup;
    for (let done = 0; done < surge; done++) {
      await this.#until(DRAIN_SECONDS, () => !membersOf(group).some(isTerminating));
      const { DesiredCapacity, MinSize } = group.config;
      if (DesiredCapacity > raised - done) return;
      this.#resize(DesiredCapacity > MinSize ? -1 : 0, -1);
      await this.#until(this.#account.settings.scaleInSeconds * 2, () =>
        membersOf(group).some(isTerminating),
      );
    }
  }

  #isOver(): boolean {
    const { status, group } = this.#nodeGroup;
    return status === "DELETING" || group.deletedBy !== undefined;
  }

  #old(): Member[] {
    return this.#isOver()
      ? []
      : membersOf(this.#nodeGroup.group, (one) => countsAsCapacity(one) && !this.#isCurrent(one));
  }

  #batchSize(): number {
    const { settings, group } = this.#nodeGroup;
    const { maxUnavailable = 1, maxUnavailablePercentage: percent } = settings.updateConfig ?? {};
    return percent ? Math.max(1, Math.ceil((group.config.DesiredCapacity * percent) / 100)) : maxUnavailable;
  }

  #resize(desiredBy: number, maxBy: number): void {
    if (this.#isOver()) return;
    const account = this.#account;
    const { group } = this.#nodeGroup;
    const DesiredCapacity = group.config.DesiredCapacity + desiredBy;
    const MaxSize = Math.max(DesiredCapacity, group.config.MaxSize + maxBy);
    updateGroup({ account, view: account, caller: EKS }, group, { DesiredCapacity, MaxSize });
  }

  async #newAreReady(): Promise<boolean> {
    const { nodes } = this.#account.options.host;
    const { group } = this.#nodeGroup;
    if (!isAtRest(group)) return false;
    const fresh = membersOf(group, (member) => countsAsCapacity(member) && this.#isCurrent(member));
    return (await Promise.all(fresh.map(({ instance }) => nodes?.isReady(instance.id) ?? true))).every(
      Boolean,
    );
  }

  #taintOld(on: boolean): Promise<boolean> {
    const { nodes } = this.#account.options.host;
    return this.#forAll(this.#old(), (id) => nodes?.setTaint(id, OLD_NODE, on) ?? true);
  }

  #forAll(members: Member[], isDone: (id: string) => boolean | Promise<boolean>): Promise<boolean> {
    return this.#until(DRAIN_SECONDS, async () =>
      (await Promise.all(members.map(({ instance }) => isDone(instance.id)))).every(Boolean),
    );
  }

  #until(seconds: number, isDone: () => boolean | Promise<boolean>): Promise<boolean> {
    return poll(this.#account, seconds, () => this.#isOver() || isDone());
  }
}
