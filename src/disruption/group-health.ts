import { LABELS } from "../api/marks.ts";
import { drainNotices, isNodeReady, isPooled, type Machine } from "../inventory/inventory.ts";

/**
 * `vanished`: the cloud says that they are off while their Nodes say Ready. One of the two is wrong.
 * `silent`: the cloud says that they run while their Nodes do not report, as in a network partition.
 */
export interface MassFailure {
  kind: "vanished" | "silent";
  why: string;
}

const MIN_COUNT = 4;
const MIN_SHARE = 0.45;

/** As it looks from a copy of the cluster that was restored from a backup. */
function allSilent(machines: readonly Machine[]): string | undefined {
  const { length } = machines.filter(({ failure }) => failure === "lost" || failure === "nodeDeleted");
  return length > 1 && !machines.some(({ node }) => isNodeReady(node)) ? `${length} machines` : undefined;
}

/** A large share of machines failing at once says more about our view of them than about the machines. */
export function massFailureOf(machines: readonly Machine[]): MassFailure | undefined {
  const inService = machines.filter((machine) => machine.node && !isPooled(machine));
  const unexplained = inService.filter(({ node, removal }) => !removal && drainNotices(node).length === 0);
  const share = (matches: (machine: Machine) => boolean): string | undefined => {
    const { length } = unexplained.filter(matches);
    const large = length >= MIN_COUNT && length > inService.length * MIN_SHARE;
    return large ? `${length} of ${inService.length} machines` : undefined;
  };

  const vanished = share(({ state, node }) => (state === "gone" || state === "stopped") && isNodeReady(node));
  if (vanished) {
    const why = `${vanished} seem to have vanished while their Nodes are still Ready. Nothing is removed or launched until the two agree. If this lasts, check the controller's cloud credentials and the machines' labels. If you took them out of the group, say so with: kubectl label node NAME ${LABELS.nodeGroup}-`;
    return { kind: "vanished", why };
  }
  const silent = share(({ failure }) => failure === "lost") ?? allSilent(machines);
  const why = `${silent} run, but their Nodes are not Ready or were deleted. None is removed while so many are. Check the network and the control plane.`;
  return silent ? { kind: "silent", why } : undefined;
}
