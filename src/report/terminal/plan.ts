import { count, figure, someOf } from "../../runtime/words.ts";
import { describeSaving, HOURS_A_MONTH } from "../cost.ts";
import type { Change, PlanReport, PlanStep } from "../plan.ts";
import { sentence } from "../words.ts";
import type { Excerpt } from "./excerpt.ts";
import { type Line, type Span, section, table, toned } from "./lines.ts";

const hourly = (dollars: number | undefined): string =>
  dollars === undefined ? "" : `$${dollars.toFixed(dollars < 100 ? 3 : 2)}`;

const monthly = (dollars: number | undefined): string =>
  dollars === undefined ? "" : `$${figure(Math.round(dollars * HOURS_A_MONTH))}`;

const change = <T>({ now, planned }: Partial<Change<T>>, show: (value: T) => string): string =>
  [...new Set([now, planned].map((value) => (value === undefined ? "?" : show(value))))].join(" → ");

function difference(now: number, planned: number): string {
  const amount = Math.abs(now - planned);
  const share = now > 0 ? ` (${Math.round((100 * amount) / now)}%)` : "";
  return `${monthly(amount)} a month${share}`;
}

function headline({ hourlyCost: { now, planned }, nodes, steps }: PlanReport): Line {
  if (steps.length === 0) return [toned("bold", "nodetide would change nothing.")];
  const moved = count(
    steps.reduce((total, { podsMoved }) => total + podsMoved, 0),
    "pod",
  );
  const effort = `, in ${count(steps.length, "step")} that ${steps.length > 1 ? "move" : "moves"} ${moved}.`;
  if (now === undefined || planned === undefined || now === planned)
    return [toned("bold", `nodetide would go from ${count(nodes.now, "node")} to ${nodes.planned}`), effort];
  return planned < now
    ? ["nodetide would ", toned("green", `save ${difference(now, planned)}`), effort]
    : ["nodetide would ", toned("yellow", `add ${difference(now, planned)}`), effort];
}

function totals({ hourlyCost, nodes, pendingPods }: PlanReport): Line[] {
  const hasPending = pendingPods.now + pendingPods.planned > 0;
  const row = (label: string, when: keyof Change<number>): Span[] => [
    toned("bold", label),
    figure(nodes[when]),
    hourly(hourlyCost[when]),
    monthly(hourlyCost[when]),
    hasPending ? figure(pendingPods[when]) : "",
  ];
  return table(
    [row("Now", "now"), row("Planned", "planned")],
    ["", "NODES", "AN HOUR", "A MONTH", "PENDING PODS"],
  );
}

function stepLines(steps: PlanStep[], { all }: Excerpt): Line[] {
  const rows = steps.map(({ remove, launch, hourlySaving = 0, podsMoved }, index): Span[] => {
    const money = hourly(Math.abs(hourlySaving) || undefined);
    return [
      `${index + 1}.`,
      hourlySaving < 0 ? toned("yellow", `adds ${money}/h`) : toned("green", money && `saves ${money}/h`),
      `moves ${count(podsMoved, "pod")}`,
      describeSaving({ remove, launch }),
    ];
  });
  return table(rows).flatMap((line, index) => {
    const { remove = [], launch = [], why = "" } = steps[index] ?? {};
    const names = someOf(
      remove.map(({ node }) => node),
      all ? remove.length : 2,
    );
    // The line above says all that a replacement's reason does.
    const detail = [names, remove.length > 0 && launch.length > 0 ? "" : why].filter(Boolean).join(": ");
    return [line, [" ".repeat(`${steps.length}.  `.length), toned("dim", detail)]];
  });
}

const blockerLines = (blocked: PlanReport["blocked"], { all }: Excerpt): Line[] =>
  table(
    blocked.map(({ hourlyCost, nodes, why }) => [
      hourlyCost === undefined ? "" : `${hourly(hourlyCost)}/h`,
      all || nodes.length === 1 ? nodes.join(", ") : count(nodes.length, "node"),
      sentence(why),
    ]),
  );

function advice({ withReplace, hourlyCost: { now = 0 } }: PlanReport): Line[] {
  if (!withReplace) return [];
  const { hourlyCost, podsMoved } = withReplace;
  const saving = hourlyCost < now ? `, save ${difference(now, hourlyCost)} in all,` : "";
  return [
    [
      "With ",
      toned("cyan", "consolidation: Replace"),
      ` in every group, it would reach ${hourly(hourlyCost)} an hour${saving} and move ${count(podsMoved, "pod")}.`,
    ],
  ];
}

export function planBlocks(plan: PlanReport, excerpt: Excerpt): Line[][] {
  const { groups, steps, blocked, leftOut, notes, hourlyCost } = plan;
  const priced = groups.some((group) => group.hourlyCost.now);
  const groupLines = (shown: PlanReport["groups"]): Line[] =>
    table(
      shown.map((one) => [one.name, change(one.nodes, figure), priced ? change(one.hourlyCost, hourly) : ""]),
      ["NAME", "NODES", "AN HOUR"],
    );
  const used = groups.filter(({ nodes }) => excerpt.all || nodes.now + nodes.planned > 0);
  const money =
    hourlyCost.now === undefined || hourlyCost.planned === undefined
      ? "Some prices are unknown: give them with --prices."
      : "Costs are the machines' list prices, or those of --prices, in US dollars, for the pods as they are now.";
  return excerpt.clip([
    [headline(plan), ...advice(plan)],
    totals(plan),
    section("Groups", used.length > 0 ? excerpt.first(used, 20, "group", groupLines) : []),
    section(
      "Steps",
      excerpt.first(steps, 20, "step", (shown) => stepLines(shown, excerpt)),
    ),
    section(
      "What blocks further savings",
      excerpt.first(blocked, 10, "reason", (shown) => blockerLines(shown, excerpt)),
    ),
    section(
      "Left out",
      table(leftOut.map(({ group, why, failed }) => [toned(failed ? "red" : "dim", group), why])),
    ),
    [...notes, `${money} Nothing was changed.`].map((note) => [toned("dim", note)]),
  ]);
}
