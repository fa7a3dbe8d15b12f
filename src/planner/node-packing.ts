import { type Bin, isIdle, unbind } from "./bin.ts";
import { Packer } from "./packer.ts";
import { pack, type Run, unpackRun, waiting } from "./queue.ts";

/** The pods that the nodes take. Where prices are known, they are packed before any machine is filled. */
export interface NodePacking {
  /** The nodes that are still to be filled. */
  idle: Bin[];
  /** The runs with pods left over, and how many of each the nodes took. */
  left: Run[];
  placed: number[];
}

/**
 * Packs first fit. If that leaves pods over, it gives back the idle nodes, empty again: they may have
 * just joined, and hold what they were bought for only if filled as carefully as they were planned.
 */
export function packOntoNodes(queue: readonly Run[], nodes: readonly Bin[]): NodePacking {
  const idle = new Set(nodes.filter((bin) => bin.open && isIdle(bin)));
  let left = pack(queue, new Packer([...nodes]));
  if (left.length === 0 || idle.size === 0 || queue.some(({ need }) => need.shiftingRules.length > 0)) {
    idle.clear();
  } else {
    for (const run of queue) takeOff(run, idle);
    left = queue.filter(waiting);
  }
  return { idle: [...idle], left, placed: left.map(({ placed }) => placed) };
}

function takeOff(run: Run, bins: ReadonlySet<Bin>): void {
  for (const podInfo of run.podInfos) if (podInfo.bin && bins.has(podInfo.bin)) unbind(podInfo);
  run.podInfos = run.podInfos.toSorted((a, b) => Number(!a.bin) - Number(!b.bin));
  run.placed = run.podInfos.findLastIndex(({ bin }) => bin) + 1;
}

/** Takes off the pods that have been placed since. */
export function returnTo({ left, placed }: NodePacking): void {
  for (let at = left.length - 1; at >= 0; at--) unpackRun(left[at] as Run, placed[at] as number);
}
