import { keyOf } from "../api/objects.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Bin, PodInfo } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { type Candidate, type Screening, screen } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { type GroupInfo, groupInfosOf } from "./group-info.ts";
import { remember } from "./memo.ts";
import { compareText, earliest } from "./order.ts";
import { Packer } from "./packer.ts";
import { sizeOf } from "./pricing.ts";
import { pack } from "./queue.ts";
import { RemovalSimulator } from "./removal-simulator.ts";
import { causingScaleUp, waitingPods } from "./scale-up-check.ts";
import { mismatch } from "./template-mismatch.ts";
import type { DownPlan, NodeResult, Snapshot } from "./types.ts";
import { fullestZoneFirst } from "./zone-order.ts";

const UNEVEN =
  "removing it would leave the group's zones uneven, and the cloud would replace a busy machine to rebalance them";
const TOO_TIGHT = "without it the pods would fit so tightly that the cluster might have to grow again";

const keep = (why: string): NodeResult => ({ kind: "keep", why });

/** What its room costs, in steps so coarse that only a gap like Spot's from On-Demand counts. */
function dearness({ bin, groupInfo }: Candidate): number {
  const price = groupInfo.group.nodePrices?.get(bin.name);
  return price ? Math.round(Math.log2(price / sizeOf(bin))) : 0;
}

const compareCandidates = (a: Candidate, b: Candidate): number =>
  Number(a.pods.length > 0) - Number(b.pods.length > 0) ||
  a.since - b.since ||
  dearness(b) - dearness(a) ||
  a.utilization - b.utilization ||
  compareText(a.bin.name, b.bin.name);

/** One try at a plan. */
class Attempt {
  readonly results = new Map<string, NodeResult>();
  readonly deadlines: (number | undefined)[] = [];
  readonly removed: Candidate[] = [];
  /** Whether any pod wanted a node before anything was removed. */
  hasWaiting = false;
  readonly #now: number;
  readonly #budgets: Budgets;
  readonly #delayed = new Map<Candidate, string>();

  constructor(snapshot: Snapshot, unneededSince: ReadonlyMap<string, number>, excluded: ReadonlySet<string>) {
    this.#now = snapshot.now;
    this.#budgets = new Budgets(snapshot.budgets, snapshot.sparesBudget);
    const cluster = new Cluster(snapshot);
    const groupInfos = groupInfosOf(cluster);
    const screening = { snapshot, budgets: this.#budgets, unneededSince };
    const candidates = groupInfos.flatMap((groupInfo) => this.#screen(groupInfo, screening));
    for (const name of excluded) this.results.set(name, keep(TOO_TIGHT));
    const open = candidates.filter(({ bin }) => !excluded.has(bin.name));
    if (open.length > 0) this.#decide(cluster, groupInfos, open.sort(compareCandidates));
  }

  #screen(groupInfo: GroupInfo, screening: Screening): Candidate[] {
    const known = new Set(groupInfo.nodes.map(({ name }) => name));
    for (const name of groupInfo.group.nodes) {
      if (!known.has(name)) this.results.set(name, keep("it is not yet a usable Node"));
    }
    return groupInfo.nodes.flatMap((bin) => {
      const result = screen(bin, groupInfo, screening);
      if (!("why" in result)) return [result];
      this.results.set(bin.name, keep(result.why));
      this.deadlines.push(result.until);
      return [];
    });
  }

  #decide(cluster: Cluster, groupInfos: GroupInfo[], candidates: Candidate[]): void {
    this.#budgets.spendOnDrains(cluster.snapshot);
    const simulator = this.#reserve(cluster, groupInfos, candidates);
    const byGroup = groupBy(candidates, ({ groupInfo }) => groupInfo);

    // Those that go now are simulated first, so that they rely on no node that only might go.
    for (const [groupInfo, own] of byGroup) this.#removeDue(simulator, groupInfo, own);
    const undecided = (all: Candidate[]): Candidate[] => all.filter(({ bin }) => !this.results.has(bin.name));
    for (const [groupInfo, own] of byGroup) {
      for (const candidate of fullestZoneFirst(groupInfo, undecided(own))) {
        const why = simulator.remove(candidate);
        this.results.set(candidate.bin.name, why ? keep(why) : this.#waiting(candidate));
      }
    }
    for (const each of undecided(candidates))
      this.results.set(each.bin.name, keep(simulator.whyKept(each) ?? UNEVEN));
  }

  /** Gives waiting pods their room first: on nodes that stay anyway, then on the least likely to go. */
  #reserve(cluster: Cluster, groupInfos: GroupInfo[], candidates: Candidate[]): RemovalSimulator {
    const mayGo = new Set<Bin>(candidates.map(({ bin }) => bin));
    const packer = new Packer([
      ...[...cluster.nodes.values()].filter((bin) => !mayGo.has(bin)),
      ...[...mayGo].reverse(),
    ]);
    const queue = waitingPods(cluster, groupInfos);
    this.hasWaiting = queue.length > 0;
    const stuck = pack(queue, packer);
    const simulator = new RemovalSimulator(cluster, groupInfos, packer);
    for (const { pod, bin } of queue.flatMap((run) => run.podInfos)) {
      const state = pod.spec?.nodeName ? "displaced" : "pending";
      if (bin) remember(simulator.kept, bin, () => `${state} pod ${keyOf(pod)} is about to use its room`);
    }
    for (const run of stuck) {
      for (const { bins, why } of groupInfos.flatMap((groupInfo) => mismatch(groupInfo, run) ?? [])) {
        const { pod } = run.podInfos[run.placed] as PodInfo;
        for (const bin of bins)
          remember(simulator.kept, bin, () => `it was expected to hold pod ${keyOf(pod)}, which ${why}`);
      }
    }
    return simulator;
  }

  #removeDue(simulator: RemovalSimulator, groupInfo: GroupInfo, candidates: Candidate[]): void {
    let slots = groupInfo.group.drainSlots;
    const due = candidates.filter(({ since }) => since + groupInfo.group.scaleDownAfterMs <= this.#now);
    for (const candidate of fullestZoneFirst(groupInfo, due)) {
      const { bin, pods, since } = candidate;
      const empty = pods.length === 0;
      const delayed = empty ? undefined : this.#whyNotYet(candidate, slots);
      const refused = delayed ? undefined : simulator.remove(candidate);
      if (delayed) this.#delayed.set(candidate, delayed);
      else if (refused) this.results.set(bin.name, keep(refused));
      else {
        this.results.set(bin.name, { kind: "remove", since, empty, why: whyUnneeded(candidate) });
        this.removed.push(candidate);
        this.#budgets.spend(pods);
        slots -= Number(!empty);
      }
    }
  }

  #whyNotYet({ pods, groupInfo }: Candidate, slots: number): string | undefined {
    if (groupInfo.group.whyNoDrains) return `waits, as ${groupInfo.group.whyNoDrains}`;
    if (slots <= 0) return "waits for the group's other drains to finish (maxConcurrentDrains)";
    const budget = this.#budgets.overdrawnBy(pods);
    return budget && `waits for the disruption budget ${keyOf(budget)} to allow more evictions`;
  }

  #waiting(candidate: Candidate): NodeResult {
    const { since, groupInfo } = candidate;
    const until = since + groupInfo.group.scaleDownAfterMs;
    const why = whyUnneeded(candidate);
    if (until > this.#now) {
      this.deadlines.push(until);
      return { kind: "waiting", since, until, why };
    }
    const delayed = this.#delayed.get(candidate) ?? "waits for a node in a fuller zone to go first";
    return { kind: "waiting", since, until, why: `${why}, but it ${delayed}` };
  }
}

const whyUnneeded = ({ pods, groupInfo }: Candidate): string =>
  pods.length === 0
    ? "it runs no workload"
    : `it is under ${groupInfo.group.scaleDownUtilizationPercent}% requested and its pods fit elsewhere`;

/** After this many, a plan that could still cause a scale-up removes nothing. */
const MAX_ATTEMPTS = 3;

/** `unneededSince` holds the `since` of each result of the last plan that had one. */
export function planScaleDown(snapshot: Snapshot, unneededSince: ReadonlyMap<string, number>): DownPlan {
  const excluded = new Set<string>();
  for (let tries = 1; ; tries++) {
    const attempt = new Attempt(snapshot, unneededSince, excluded);
    const needed = causingScaleUp(snapshot, attempt.removed, attempt.hasWaiting);
    if (needed.length > 0 && tries < MAX_ATTEMPTS) {
      for (const name of needed) excluded.add(name);
      continue;
    }
    if (needed.length > 0)
      for (const { bin } of attempt.removed) attempt.results.set(bin.name, keep(TOO_TIGHT));
    return { nodes: attempt.results, recheckAt: earliest(attempt.deadlines) };
  }
}
