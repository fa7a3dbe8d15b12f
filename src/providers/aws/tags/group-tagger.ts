import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import type { Event } from "../../../api/node-group.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import { awsErrorOf } from "../client/errors.ts";
import { groupTagsOf } from "../client/tags.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { outcomeOf, paused, some, tooManyTags } from "./conditions.ts";
import { changedKeys, type GroupPlan, planGroupTags } from "./group-plan.ts";
import { asRecord, groupTagCalls } from "./group-writer.ts";
import { type InstanceReader, InstanceSweep } from "./instance-sweep.ts";
import { RecentWrites } from "./recent-writes.ts";
import { fitsMetadata, type Tags } from "./rules.ts";

export interface TaggerOptions {
  defaultTags: Tags;
  /** The keys that mark the instances which queue mode may drain. */
  managedTags: readonly string[];
  readInstance: InstanceReader;
  showsTagsInMetadata(asg: AutoScalingGroup): Promise<boolean | undefined>;
}

/** Keeps the tags of one NodeGroup. All that must outlast a restart is in its status. */
export class GroupTagger {
  readonly #context: AwsContext;
  readonly #options: TaggerOptions;
  readonly #recent = new RecentWrites();
  readonly #sweep: InstanceSweep;
  /** What was asked for when the group last agreed with it. A difference from the same request is drift. */
  #met: string | undefined;
  #failure: { request: string; error: unknown; until: number } | undefined;

  constructor(context: AwsContext, options: TaggerOptions) {
    this.#context = context;
    this.#options = options;
    this.#sweep = new InstanceSweep(context.aws, options.readInstance);
  }

  async plan(state: AwsState): Promise<AwsPlan> {
    const { cloud, now } = state;
    const { spec } = state.group;
    const request = JSON.stringify([cloud.name, spec.aws?.additionalTags, spec.aws?.tagPruning, spec.paused]);
    const failure = this.#failure;
    if (failure?.request === request && now < failure.until)
      return { error: failure.error, requeueAfterMs: failure.until - now };
    this.#failure = undefined;
    return this.#withBackoff(request, this.#sync(state, request));
  }

  /** Reconciles come as often as the cluster changes, so a call that failed is not made again on each. */
  async #withBackoff(request: string, work: ReturnType<AwsCall>): Promise<AwsPlan> {
    const plan: AwsPlan = (await work.catch((error) => ({ error }))) ?? {};
    const { error, calls } = plan;
    if (!error || !awsErrorOf(error))
      return { ...plan, calls: calls?.map((call) => (state) => this.#withBackoff(request, call(state))) };
    const requeueAfterMs = (error instanceof TerminalError ? 15 : 5) * SECOND;
    this.#failure = { request, error, until: this.#context.clock.now() + requeueAfterMs };
    return { ...plan, requeueAfterMs };
  }

  async #sync(state: AwsState, request: string): Promise<AwsPlan> {
    const { status, now } = state;
    const { spec } = state.group;
    const { asg, name } = state.cloud;
    const { additionalTags = {}, tagPruning: pruning = "Owned" } = spec.aws ?? {};
    const { defaultTags, managedTags, showsTagsInMetadata } = this.#options;
    const { ownedTags: owned = [], staleInstanceTags: stale = [] } = status;
    const declared = new Map([...defaultTags, ...Object.entries(additionalTags)]);
    if (declared.size + owned.length + stale.length === 0 && pruning === "Owned") return {};

    const tagsInMetadata = ![...declared.keys()].every(fitsMetadata) && (await showsTagsInMetadata(asg));
    const actual = this.#recent.over(groupTagsOf(asg), now);
    const plan = planGroupTags({ declared, actual, owned, pruning, managedTags, tagsInMetadata });
    if (plan.excess > 0) return { condition: tooManyTags(name, plan) };
    if (spec.paused) return { condition: changedKeys(plan).length > 0 ? paused(plan) : outcomeOf(plan, []) };

    const report: AwsCall = async () => {
      const agreed = `${request} ${tagsInMetadata}`;
      const drifted = this.#met === agreed && !this.#context.dryRun;
      this.#met = agreed;
      return { events: changedKeys(plan).length > 0 ? [eventFor(name, plan, drifted)] : [] };
    };
    const tagInstances: AwsCall = async (current) => {
      const { full, ...outcome } = await this.#sweep.run(current, plan.forInstances);
      return { ...outcome, condition: outcomeOf(plan, full) };
    };
    // A key that is back, whoever set it, belongs on the instances again.
    const stillStale = stale.filter((key) => !declared.has(key) && !actual.has(key));
    return {
      status: stillStale.length < stale.length ? { staleInstanceTags: asRecord(stillStale) } : undefined,
      calls: [...groupTagCalls(this.#context, state, plan, this.#recent), report, tagInstances],
    };
  }
}

function eventFor(name: string, plan: GroupPlan, drifted: boolean): Event {
  const set = plan.set.length > 0 ? [`set ${some(plan.set.map(([key]) => key))}`] : [];
  const removed = plan.remove.length > 0 ? [`removed ${some(plan.remove)}`] : [];
  const done = [...set, ...removed].join("; ");
  const subject = `Auto Scaling group "${name}"`;
  if (!drifted) return { reason: "TagsUpdated", message: `Updated the tags of ${subject}: ${done}.` };
  const advice = "If this recurs, another tool manages them too: in Terraform, list them under ignore_tags.";
  return {
    reason: "TagDrift",
    message: `The tags of ${subject} had drifted: ${done}. ${advice}`,
    warning: true,
  };
}
