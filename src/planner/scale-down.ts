import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import type { Bin, Resident } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { type Candidate, type Screening, screen } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { disproof } from "./disproof.ts";
import { type Fleet, fleetsOf } from "./fleet.ts";
import { remember } from "./memo.ts";
import { compareText, earliest } from "./order.ts";
import { Packer } from "./packer.ts";
import { pack } from "./queue.ts";
import { claimants, regretted } from "./regret.ts";
import { Shrinker } from "./shrinker.ts";
import type { DownPlan, NodeVerdict, Snapshot } from "./types.ts";
import { fullestZoneFirst } from "./zone-turns.ts";

const UNEVEN =
  "removing it would leave the group's zones uneven, and AWS would replace a busy machine to mend that";
const TOO_TIGHT = "without it the pods would fit so tightly that the cluster might have to grow again";

const keep = (why: string): NodeVerdict => ({ kind: "keep", why });

const compareCandidates = (a: Candidate, b: Candidate): number =>
  Number(a.pods.length > 0) - Number(b.pods.length > 0) ||
  a.since - b.since ||
  a.utilization - b.utilization ||
  compareText(a.bin.name, b.bin.name);

/** One try at a plan. */
class Attempt {
  readonly verdicts = new Map<string, NodeVerdict>();
  readonly deadlines: (number | undefined)[] = [];
  readonly removed: Candidate[] = [];
  /** Whether any pod wanted a node before anything was removed. */
  hasClaimants = false;
  readonly #now: number;
  readonly #budgets: Budgets;
  readonly #held = new Map<Candidate, string>();

  constructor(snapshot: Snapshot, unneededSince: ReadonlyMap<string, number>, vetoed: ReadonlySet<string>) {
    this.#now = snapshot.now;
    this.#budgets = new Budgets(snapshot.budgets, snapshot.sparesBudget);
    const cluster = new Cluster(snapshot);
    const fleets = fleetsOf(cluster);
    const screening = { snapshot, budgets: this.#budgets, unneededSince };
    const candidates = fleets.flatMap((fleet) => this.#screen(fleet, screening));
    for (const name of vetoed) this.verdicts.set(name, keep(TOO_TIGHT));
    const open = candidates.filter(({ bin }) => !vetoed.has(bin.name));
    if (open.length > 0) this.#decide(cluster, fleets, open.sort(compareCandidates));
  }

  #screen(fleet: Fleet, screening: Screening): Candidate[] {
    const known = new Set(fleet.nodes.map(({ name }) => name));
    for (const name of fleet.group.nodes) {
      if (!known.has(name)) this.verdicts.set(name, keep("it is not yet a usable Node"));
    }
    return fleet.nodes.flatMap((bin) => {
      const result = screen(bin, fleet, screening);
      if (!("why" in result)) return [result];
      this.verdicts.set(bin.name, keep(result.why));
      this.deadlines.push(result.until);
      return [];
    });
  }

  #decide(cluster: Cluster, fleets: Fleet[], candidates: Candidate[]): void {
    const { pods, leaving } = cluster.snapshot;
    if (leaving.size > 0)
      this.#budgets.spend(pods.filter((pod) => leaving.has(pod.spec?.nodeName ?? "") && isWorkload(pod)));
    const shrinker = this.#reserve(cluster, fleets, candidates);
    const byFleet = new Map<Fleet, Candidate[]>();
    for (const candidate of candidates) {
      remember(byFleet, candidate.fleet, () => []).push(candidate);
    }
    // Those that go now are proved first, so that their proof leans on no node that only might go.
    for (const [fleet, own] of byFleet) this.#removeDue(shrinker, fleet, own);
    const undecided = (all: Candidate[]): Candidate[] =>
      all.filter(({ bin }) => !this.verdicts.has(bin.name));
    for (const [fleet, own] of byFleet) {
      for (const candidate of fullestZoneFirst(fleet, undecided(own))) {
        const why = shrinker.remove(candidate);
        this.verdicts.set(candidate.bin.name, why ? keep(why) : this.#waiting(candidate));
      }
    }
    for (const each of undecided(candidates))
      this.verdicts.set(each.bin.name, keep(shrinker.whyHeld(each) ?? UNEVEN));
  }

  /** Gives waiting pods their room first: on nodes that stay anyway, then on the least likely to go. */
  #reserve(cluster: Cluster, fleets: Fleet[], candidates: Candidate[]): Shrinker {
    const mayGo = new Set<Bin>(candidates.map(({ bin }) => bin));
    const packer = new Packer([
      ...[...cluster.nodes.values()].filter((bin) => !mayGo.has(bin)),
      ...[...mayGo].reverse(),
    ]);
    const queue = claimants(cluster, fleets);
    this.hasClaimants = queue.length > 0;
    const stuck = pack(queue, packer);
    const shrinker = new Shrinker(cluster, fleets, packer);
    for (const { pod, bin } of queue.flatMap((run) => run.residents)) {
      const state = pod.spec?.nodeName ? "displaced" : "pending";
      if (bin) remember(shrinker.pinned, bin, () => `${state} pod ${keyOf(pod)} is about to use its room`);
    }
    for (const run of stuck) {
      for (const { bins, why } of fleets.flatMap((fleet) => disproof(fleet, run) ?? [])) {
        const { pod } = run.residents[run.placed] as Resident;
        for (const bin of bins)
          remember(shrinker.pinned, bin, () => `it was expected to hold pod ${keyOf(pod)}, which ${why}`);
      }
    }
    return shrinker;
  }

  #removeDue(shrinker: Shrinker, fleet: Fleet, candidates: Candidate[]): void {
    let slots = fleet.group.drainSlots;
    const due = candidates.filter(({ since }) => since + fleet.group.scaleDownAfterMs <= this.#now);
    for (const candidate of fullestZoneFirst(fleet, due)) {
      const { bin, pods, since } = candidate;
      const empty = pods.length === 0;
      const held = empty ? undefined : this.#whyNotYet(candidate, slots);
      const refused = held ? undefined : shrinker.remove(candidate);
      if (held) this.#held.set(candidate, held);
      else if (refused) this.verdicts.set(bin.name, keep(refused));
      else {
        this.verdicts.set(bin.name, { kind: "remove", since, empty, why: whyUnneeded(candidate) });
        this.removed.push(candidate);
        this.#budgets.spend(pods);
        slots -= Number(!empty);
      }
    }
  }

  #whyNotYet({ pods, fleet }: Candidate, slots: number): string | undefined {
    if (fleet.group.whyNoDrains) return `waits, as ${fleet.group.whyNoDrains}`;
    if (slots <= 0) return "waits for the group's other drains to finish (maxConcurrentDrains)";
    const budget = this.#budgets.overdrawnBy(pods);
    return budget && `waits for the disruption budget ${keyOf(budget)} to allow more evictions`;
  }

  #waiting(candidate: Candidate): NodeVerdict {
    const { since, fleet } = candidate;
    const until = since + fleet.group.scaleDownAfterMs;
    const why = whyUnneeded(candidate);
    if (until > this.#now) {
      this.deadlines.push(until);
      return { kind: "waiting", since, until, why };
    }
    const held = this.#held.get(candidate) ?? "waits for a node in a fuller zone to go first";
    return { kind: "waiting", since, until, why: `${why}, but it ${held}` };
  }
}

const whyUnneeded = ({ pods, fleet }: Candidate): string =>
  pods.length === 0
    ? "it runs no workload"
    : `it is under ${fleet.group.scaleDownUtilizationPercent}% requested and its pods fit elsewhere`;

/** After this many, the plan removes nothing that it has doubts about, and leaves the rest to the next. */
const MAX_ATTEMPTS = 3;

/** `unneededSince` holds the `since` of each verdict of the last plan that had one. */
export function planScaleDown(snapshot: Snapshot, unneededSince: ReadonlyMap<string, number>): DownPlan {
  const vetoed = new Set<string>();
  for (let tries = 1; ; tries++) {
    const attempt = new Attempt(snapshot, unneededSince, vetoed);
    const doubts = regretted(snapshot, attempt.removed, attempt.hasClaimants);
    if (doubts.length > 0 && tries < MAX_ATTEMPTS) {
      for (const name of doubts) vetoed.add(name);
      continue;
    }
    if (doubts.length > 0)
      for (const { bin } of attempt.removed) attempt.verdicts.set(bin.name, keep(TOO_TIGHT));
    return { nodes: attempt.verdicts, recheckAt: earliest(attempt.deadlines) };
  }
}
