// A machine that has reached the lifetime that its cloud allows it.

import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import { kubeTime } from "../../runtime/time.ts";
import type { DisruptionBudget } from "../budget.ts";
import { type Command, type DisruptionMethod, type GroupView, isBusy, isImminent } from "../method.ts";
import { whyNotReplace } from "../replacement.ts";
import { whyLaunchIsVain } from "../room.ts";

function commandFor(machine: Machine, surge: boolean): Command {
  const { endsAt: deadline } = machine;
  const why = deadline ? `the cloud ends it at ${kubeTime(deadline)}` : "it has reached its maximum lifetime";
  return { machine, why, surge, deadline, state: surge ? "Launching" : "Draining" };
}

function whyKept(machine: Machine, view: GroupView, budget: DisruptionBudget): string | undefined {
  return (
    budget.closureFor({ busy: isBusy(machine, view) })?.why ??
    whyNotReplace(machine) ??
    view.whyNotDrain(machine) ??
    view.stallOf(machine)?.why ??
    (budget.hasRoom ? whyLaunchIsVain(machine, view) : undefined)
  );
}

export const expired: DisruptionMethod = {
  reason: "Expired",
  voluntary: true,

  /** One at a time, unless the cloud will end them whatever we do. */
  compute(view, budget) {
    const { staying, ledger, cloud, complete, canLaunch, now } = view;
    const due = staying
      .filter(
        ({ phase, node, replaceAt = Number.POSITIVE_INFINITY }) =>
          phase === "Ready" && node && replaceAt <= now,
      )
      .sort((a, b) => (a.replaceAt ?? 0) - (b.replaceAt ?? 0));
    const atRest = ledger.removals.length === 0 && complete && canLaunch && !cloud.cannotShrink;
    const commands: Command[] = [];
    let blocked: string | undefined;
    for (const machine of due) {
      const { endsAt } = machine;
      const urgent = endsAt !== undefined && ((canLaunch && budget.hasRoom) || isImminent(endsAt, now));
      if (!urgent && !(atRest && commands.length === 0)) continue;
      const why = endsAt === undefined && whyKept(machine, view, budget);
      if (why) blocked ??= `${nameOf(machine)} is past its lifetime, and stays because ${why}`;
      else commands.push(commandFor(machine, canLaunch && budget.takeSurge()));
    }
    return { commands, blocked };
  },

  whyCancel: ({ pinned }) => (pinned ? "it is protected from scale-in" : undefined),
  veto: (pods, _, now) => whyDrainCannotFinish(pods, [], now),
};
