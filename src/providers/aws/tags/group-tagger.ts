import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { awsErrorOf } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { groupTagsOf } from "../client/tags.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { Condition } from "../../../controller/nodegroup/conditions.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";
import { heldByPause, outcomeOf, some, tooManyTags } from "./findings.ts";
import { changedKeys, type GroupPlan, planGroupTags } from "./group-plan.ts";
import { asRecord, writeGroupTags } from "./group-writer.ts";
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
  readonly #options: TaggerOptions;
  readonly #recent = new RecentWrites();
  readonly #sweep: InstanceSweep;
  /** What was asked for when the group last agreed with it. A difference from the same request is drift. */
  #met: string | undefined;
  #failure: { request: string; error: unknown; until: number } | undefined;

  constructor(options: TaggerOptions) {
    this.#options = options;
    this.#sweep = new InstanceSweep(options.readInstance);
  }

  /** Passes come as often as the cluster changes, so a call that failed is not made again on each. */
  async run(pass: Pass<AwsGroup>): Promise<Condition | undefined> {
    const { aws, paused } = pass.group.spec;
    const request = JSON.stringify([pass.cloud.name, aws?.additionalTags, aws?.tagPruning, paused]);
    if (this.#failure?.request !== request || this.#failure.until <= performance.now()) {
      this.#failure = undefined;
      try {
        return await this.#sync(pass, request);
      } catch (error) {
        if (!awsErrorOf(error)) throw error;
        const waitMs = (error instanceof TerminalError ? 15 : 5) * SECOND;
        this.#failure = { request, error, until: performance.now() + waitMs };
      }
    }
    pass.againIn(this.#failure.until - performance.now());
    throw this.#failure.error;
  }

  async #sync(pass: Pass<AwsGroup>, request: string): Promise<Condition | undefined> {
    const { additionalTags = {}, tagPruning: pruning = "Owned" } = pass.group.spec.aws ?? {};
    const { defaultTags, managedTags, showsTagsInMetadata } = this.#options;
    const { ownedTags: owned = [], staleInstanceTags: stale = [] } = pass.status;
    const declared = new Map([...defaultTags, ...Object.entries(additionalTags)]);
    if (declared.size + owned.length + stale.length === 0 && pruning === "Owned") return undefined;

    const { asg, name } = pass.cloud;
    const tagsInMetadata = ![...declared.keys()].every(fitsMetadata) && (await showsTagsInMetadata(asg));
    const actual = this.#recent.over(groupTagsOf(asg), performance.now());
    const plan = planGroupTags({ declared, actual, owned, pruning, managedTags, tagsInMetadata });
    if (plan.excess > 0) return tooManyTags(name, plan);
    if (pass.group.spec.paused) return changedKeys(plan).length > 0 ? heldByPause(plan) : outcomeOf(plan, []);

    // A key that is back, by our hand or another's, belongs on the instances again.
    const stillStale = stale.filter((key) => !declared.has(key) && !actual.has(key));
    if (stillStale.length < stale.length) await pass.save({ staleInstanceTags: asRecord(stillStale) });
    await writeGroupTags(pass, plan, this.#recent);
    const agreed = `${request} ${tagsInMetadata}`;
    report(pass, plan, this.#met === agreed);
    this.#met = agreed;
    return outcomeOf(plan, await this.#sweep.run(pass, plan.forInstances));
  }
}

function report(pass: Pass<AwsGroup>, plan: GroupPlan, drifted: boolean): void {
  if (changedKeys(plan).length === 0) return;
  const set = plan.set.length > 0 ? [`set ${some(plan.set.map(([key]) => key))}`] : [];
  const removed = plan.remove.length > 0 ? [`removed ${some(plan.remove)}`] : [];
  const done = [...set, ...removed].join("; ");
  const subject = `Auto Scaling group "${pass.cloud.name}"`;
  if (drifted && !pass.term.dryRun) {
    const advice =
      "If this recurs, another tool manages them too: in Terraform, list them under ignore_tags.";
    pass.tell("TagDrift", `The tags of ${subject} had drifted: ${done}. ${advice}`, true);
  } else pass.tell("TagsUpdated", `Updated the tags of ${subject}: ${done}.`);
}
