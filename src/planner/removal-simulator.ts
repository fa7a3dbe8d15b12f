import { keyOf } from "../api/objects.ts";
import { type Bin, bind, type PodInfo, unbind, workloadsOn } from "./bin.ts";
import type { Candidate } from "./candidates.ts";
import type { Cluster } from "./cluster.ts";
import type { GroupInfo } from "./group-info.ts";
import { Headroom } from "./headroom.ts";
import { remember } from "./memo.ts";
import { describeMinimum, describeSpare } from "./minimums.ts";
import { type Need, whyNowhere } from "./need.ts";
import { compareText } from "./order.ts";
import type { Packer } from "./packer.ts";
import { pack, queueOf, type Run } from "./queue.ts";

/** Takes nodes out of the working copy one by one, so that each removal counts the ones before it. */
export class RemovalSimulator {
  /** Nodes that must stay, with the reason. */
  readonly kept = new Map<Bin, string>();
  readonly #cluster: Cluster;
  readonly #packer: Packer;
  readonly #taken = new Map<GroupInfo, number>();
  readonly #headroom = new Map<GroupInfo, Headroom>();
  /** The group of each node, for groups with spare room to keep. */
  readonly #spareOwners = new Map<Bin, GroupInfo>();
  readonly #reasons = new Map<Need, string>();

  constructor(cluster: Cluster, groupInfos: readonly GroupInfo[], packer: Packer) {
    this.#cluster = cluster;
    this.#packer = packer;
    for (const groupInfo of groupInfos.filter(({ group }) => group.spareNodes > 0)) {
      this.#headroom.set(groupInfo, Headroom.of(groupInfo.nodes));
      for (const bin of groupInfo.nodes) this.#spareOwners.set(bin, groupInfo);
    }
  }

  /** Why it must stay, wherever its pods might fit. */
  whyKept({ bin, groupInfo }: Candidate): string | undefined {
    const { size, upcoming, minSize } = groupInfo.group;
    // A machine on its way may never arrive.
    const left = size - upcoming.length - (this.#taken.get(groupInfo) ?? 0);
    return left <= minSize
      ? `the group needs it for its ${describeMinimum(groupInfo.group)}`
      : this.kept.get(bin);
  }

  /** Takes the node out and moves its pods, or changes nothing and says why not. */
  remove(candidate: Candidate): string | undefined {
    const { groupInfo, zone } = candidate;
    const why = this.whyKept(candidate) ?? this.#evacuate(candidate);
    if (why) return why;
    this.#taken.set(groupInfo, (this.#taken.get(groupInfo) ?? 0) + 1);
    groupInfo.count(zone, -1);
    for (const { bin: target } of candidate.movers) {
      if (target) remember(this.kept, target, () => "pods from other unneeded nodes need its room");
    }
    return undefined;
  }

  #evacuate(candidate: Candidate): string | undefined {
    const { bin, movers } = candidate;
    const { open } = bin;
    const podInfos = workloadsOn(bin);
    // It stays a domain for spread, as it will for the scheduler until the drain is over.
    bin.open = false;
    for (const podInfo of podInfos) unbind(podInfo);
    const queue = queueOf(this.#cluster, movers);
    const [stuck] = pack(queue, this.#packer);
    const why = stuck ? this.#whyStuck(stuck) : this.#spendHeadroom(candidate, open);
    if (!why) return undefined;

    const touched = new Set([...movers.flatMap((each) => each.bin ?? []), bin]);
    for (const podInfo of movers) unbind(podInfo);
    for (const podInfo of podInfos) bind(podInfo, bin);
    bin.open = open;
    this.#packer.reconsider(
      queue.map(({ need }) => need),
      touched,
    );
    return why;
  }

  #whyStuck({ need, podInfos, placed }: Run): string {
    const { pod } = podInfos[placed] as PodInfo;
    return `pod ${keyOf(pod)} ${remember(this.#reasons, need, () => whyNowhere(need, this.#packer.bins))}`;
  }

  #spendHeadroom({ groupInfo, movers }: Candidate, wasOpen: boolean): string | undefined {
    const after = new Map<GroupInfo, Headroom>();
    const draft = (owner: GroupInfo): Headroom | undefined => {
      const current = this.#headroom.get(owner);
      return current && remember(after, owner, () => current.copy());
    };
    // The scheduler favours empty nodes, so its pods are taken to stay in its group wherever else they fit.
    if (wasOpen) draft(groupInfo)?.addNodes(-1);
    for (const mover of movers) {
      const owner = mover.bin && this.#spareOwners.get(mover.bin);
      if (mover.bin && owner && (owner !== groupInfo || !wasOpen)) draft(owner)?.use(mover.bin, [mover]);
    }
    const [short] = [...after]
      .flatMap(([{ group }, headroom]) => (headroom.shortfall(group.spareNodes) > 0 ? [group] : []))
      .sort((a, b) => compareText(a.name, b.name));
    if (short) return `the group ${short.name} needs it to keep ${describeSpare(short)}`;
    for (const [owner, headroom] of after) this.#headroom.set(owner, headroom);
    return undefined;
  }
}
