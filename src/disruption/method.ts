import type {
  LaunchFailure,
  Ledger,
  Removal,
  RemovalReason,
  RemovalState,
  RenewalLedger,
} from "../api/ledger.ts";
import type { DueMachine, NodeGroup } from "../api/node-group.ts";
import type { Budget, Pod } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import { launchedIds } from "../ledger/ledger.ts";
import { whyNodeIsKept } from "../planner/blockers.ts";
import type { Room } from "../planner/replacement-room.ts";
import { MINUTE } from "../runtime/time.ts";
import type { DisruptionBudget } from "./budget.ts";
import type { MassFailure } from "./group-health.ts";
import type { Stall } from "./stalls.ts";

export type UnreadyPod = Omit<NonNullable<RenewalLedger["suspect"]>, "since">;

/** One group and its cluster, at one moment. */
export interface GroupFacts {
  group: NodeGroup;
  cloud: CloudGroup;
  machines: readonly Machine[];
  massFailure?: MassFailure;
  /** A machine has joined since the last decision. */
  joined: boolean;
  /** The machines that have entered service, or begun to, since the last decision. */
  newcomers: readonly string[];
  joinMs: number;
  now: number;
  podsOn(machine: Machine): Pod[];
  /** With `alongside`, the others that go, its pods must make do with the nodes that remain. */
  whyNotDrain(machine: Machine, alongside?: readonly Machine[]): string | undefined;
  /** The same for what only a disruption budget or a back-off forbids. */
  whyNotEvict(machine: Machine): string | undefined;
  /** What a drain that keeps every workload serving would wait for, whatever room a replacement brings. */
  stallOf(machine: Machine): Stall | undefined;
  /**
   * Why its pods do not fit on the nodes that are usable now, once those of `alongside` have their room.
   * For a consolidation, that goes for all the pods that it has yet to move.
   */
  whyNoRoom(machine: Machine, alongside: readonly Machine[]): string | undefined;
  /** What becomes of its pods if the group launches up to `count` machines. Undefined where their size is unknown. */
  roomAfter(machine: Machine, count: number): Room | undefined;
  hasPendingPods(): boolean;
  workloadsOn(machine: Machine): Removal["workloads"];
  /** Its pods that are not Ready, though they are on other nodes, or were. */
  unreadyOn(machine: Machine): UnreadyPod[];
}

/** The same, with the ledger as the decision has it so far. */
export interface GroupView extends GroupFacts {
  ledger: Ledger;
  /** The members that no removal names. */
  staying: readonly Machine[];
  /** Every machine that was asked for has come. */
  complete: boolean;
  canLaunch: boolean;
}

/** A machine to remove. It starts in `Draining`, unless `state` says otherwise. */
export interface Command
  extends Pick<
    Removal,
    "why" | "surge" | "lowersTarget" | "reusable" | "deadline" | "revision" | "soakMs" | "consolidation"
  > {
  machine: Machine;
  state?: RemovalState;
}

export interface Proposal {
  commands: Command[];
  /** Why a machine that is due stays. */
  blocked?: string;
  /** For a method that replaces machines: those that have to wait. */
  due?: DueMachine[];
  /** The machines that it removes show that launches fail. */
  launchFailure?: LaunchFailure;
}

/** One reason to remove a machine. Every function is pure. */
export interface DisruptionMethod<View = GroupView> {
  reason: RemovalReason;
  /** The machine could have stayed, so its drain is charged to the group's budget. */
  voluntary: boolean;
  skipsWindows?: boolean;
  compute(view: View, budget: DisruptionBudget): Proposal;
  /** Why a removal that can still be undone has lost its grounds. */
  whyCancel?(machine: Machine, view: GroupView): string | undefined;
  /** Another machine that would do as well, in the zone where the replacement has landed. */
  alternativeIn?(zone: string, view: GroupView): Machine | undefined;
  /** Why the pods that a drain finds on the node undo it. */
  veto?(pods: Pod[], budgets: readonly Budget[], now: number): string | undefined;
  /** For a removal whose drain is not the controller's: whether the machine is ready to go. */
  isDrained?(removal: Removal, machine: Machine, view: GroupView): boolean;
}

export const isBusy = (machine: Machine, { podsOn }: GroupFacts): boolean => podsOn(machine).some(isWorkload);

/** The machines that are there already, and could serve as a replacement. */
export const spareIn = ({ ledger, staying }: GroupView): Machine[] =>
  staying.filter(
    ({ id, outdated }) => !outdated && !ledger.removals.some((one) => launchedIds(one).includes(id)),
  );

/** So close to a machine's end, there is no more time to wait for anything. */
export const isImminent = (deadline: number | undefined, now: number): boolean =>
  deadline !== undefined && deadline - now < 5 * MINUTE;

/** What forbids removing it by choice, its pods aside. */
export function whyMachineIsKept({ pinned, unread, needed, node }: Machine): string | undefined {
  if (pinned) return "it is protected from scale-in";
  if (unread) return "its zone cannot be read";
  return needed ?? (node && whyNodeIsKept(node));
}
