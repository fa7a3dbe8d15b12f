import type { Account } from "../account.ts";
import type { Instance } from "../ec2/instance.ts";
import { type Activity, endActivity } from "./activities.ts";
import type { Group, Member } from "./group.ts";
import { hooksOn, openHooks, type Route } from "./hooks.ts";
import { LAUNCHING } from "./schema.ts";

const waiting = new WeakMap<Instance, () => void>();

/** Lets the instance's move go on, if what it waits for has happened. */
export function wakeMove(instance: Instance): void {
  waiting.get(instance)?.();
}

/** One member's way through lifecycle states. Once another move begins, this one's waits never resolve. */
export class Move {
  readonly account: Account;
  readonly group: Group;
  readonly member: Member;
  readonly #epoch: number;

  constructor(account: Account, group: Group, member: Member, activity: Activity) {
    endActivity(
      account,
      member.activity,
      "Cancelled",
      "The instance was taken out of service before this activity ended.",
    );
    Object.assign(member, { activity, waits: [], abandoned: undefined, outgoing: undefined });
    this.account = account;
    this.group = group;
    this.member = member;
    this.#epoch = ++member.moveEpoch;
  }

  /** `target` is what the metadata service says from now on. */
  enter(state: string, target = this.member.instance.targetLifecycleState): void {
    this.member.state = state;
    this.member.instance.targetLifecycleState = target;
    this.account.notify.groupChanged(this.group);
  }

  pause(seconds = this.account.settings.transitionSeconds): Promise<void> {
    return new Promise((resolve) => this.account.after(seconds, () => this.#isCurrent() && resolve()));
  }

  until(happened: (instance: Instance) => boolean): Promise<void> {
    const { instance } = this.member;
    return new Promise((resolve) => {
      if (!this.#isCurrent()) return;
      // Never within the caller's own turn, which may be halfway through a change.
      const goOn = (): void => void this.pause(0).then(resolve);
      waiting.set(instance, () => happened(instance) && goOn());
      wakeMove(instance);
    });
  }

  /** Goes through `:Wait` and `:Proceed` if the route has hooks. Returns false if one was abandoned. */
  async passHooks(route: Route): Promise<boolean> {
    const { account, group, member } = this;
    const { state, activity } = member;
    if (hooksOn(group, route).length === 0) return true;
    this.enter(`${state}:Wait`);
    const launching = route.LifecycleTransition === LAUNCHING;
    if (activity) activity.StatusCode = launching ? "MidLifecycleAction" : "MidTerminatingLifecycleAction";
    openHooks(account, group, member, route);
    account.notify.instanceChanged(member.instance);
    await this.until(() => member.waits.length === 0);
    this.enter(`${state}:Proceed`);
    await this.pause();
    return !member.abandoned;
  }

  finish(state: string): void {
    endActivity(this.account, this.member.activity, "Successful");
    this.enter(state);
  }

  #isCurrent(): boolean {
    return this.member.moveEpoch === this.#epoch;
  }
}
