import { count, figure, someOf } from "../../runtime/words.ts";
import { describeBasis, describeSaving, HOURS_A_MONTH } from "../cost.ts";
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

function headline({ hourlyCost: { now, planned }, nodes, pendingPods, steps }: PlanReport): Line {
  if (steps.length === 0) return [toned("bold", "nodetide would change nothing.")];
  const pods = steps.reduce((total, { podsMoved }) => total + podsMoved, 0);
  const moved = pods > 0 ? count(pods, "pod") : "no pod";
  const started = pendingPods.now - pendingPods.planned;
  const room = started > 0 ? ` and make room for ${count(started, "pending pod")}` : "";
  const effort = `${room}, in ${count(steps.length, "step")} that ${steps.length > 1 ? "move" : "moves"} ${moved}.`;
  if (now === undefined || planned === undefined || now === planned)
    return [toned("bold", `nodetide would go from ${count(nodes.now, "node")} to ${nodes.planned}`), effort];
  return planned < now
    ? ["nodetide would ", toned("green", `save ${difference(now, planned)}`), effort]
    : ["nodetide would ", toned("yellow", `add ${difference(now, planned)}`), effort];
}

function totals({ hourlyCost, unrequestedPercent, nodes, pendingPods }: PlanReport): Line[] {
  const hasPending = pendingPods.now + pendingPods.planned > 0;
  const row = (label: string, when: keyof Change<number>): Span[] => [
    toned("bold", label),
    figure(nodes[when]),
    hourly(hourlyCost[when]),
    monthly(hourlyCost[when]),
    unrequestedPercent[when] === undefined ? "" : `${unrequestedPercent[when]}%`,
    hasPending ? figure(pendingPods[when]) : "",
  ];
  return table(
    [row("Now", "now"), row("Planned", "planned")],
    ["", "NODES", "AN HOUR", "A MONTH", "UNREQUESTED", "PENDING PODS"],
  );
}

/** Numbered rows, each with a line of detail under it. */
const withDetails = (rows: Span[][], details: string[]): Line[] =>
  table(rows).flatMap((line, index) => [
    line,
    [" ".repeat(`${rows.length}.  `.length), toned("dim", details[index] ?? "")],
  ]);

function stepLines(steps: PlanStep[], { all }: Excerpt): Line[] {
  const rows = steps.map(({ remove, launch, hourlySaving = 0, podsMoved }, index): Span[] => {
    const money = hourly(Math.abs(hourlySaving) || undefined);
    return [
      `${index + 1}.`,
      hourlySaving < 0 ? toned("yellow", `adds ${money}/h`) : toned("green", money && `saves ${money}/h`),
      podsMoved > 0 ? `moves ${count(podsMoved, "pod")}` : "",
      describeSaving({ remove, launch }),
    ];
  });
  const details = steps.map(({ remove, launch, why }) => {
    const names = someOf(
      remove.map(({ node }) => node),
      all ? remove.length : 2,
    );
    // The line above says all that a replacement's reason does.
    return [names, remove.length > 0 && launch.length > 0 ? "" : why].filter(Boolean).join(": ");
  });
  return withDetails(rows, details);
}

function blockerLines(blocked: PlanReport["blocked"], { all }: Excerpt): Line[] {
  const rows = blocked.map(({ hourlyCost, why }, index) => [
    `${index + 1}.`,
    hourlyCost === undefined ? "" : `${hourly(hourlyCost)}/h`,
    sentence(why),
  ]);
  return withDetails(
    rows,
    blocked.map(({ nodes, unrequestedPercent }) => {
      const names = someOf(nodes, all ? nodes.length : 2);
      return unrequestedPercent === undefined ? names : `${names}: ${unrequestedPercent}% unrequested`;
    }),
  );
}

function range({ plannedRange }: PlanReport): Line[] {
  if (!plannedRange) return [];
  const { least, most } = plannedRange;
  return [
    [
      toned(
        "dim",
        `That is the likeliest end. As the scheduler places the pods, it could be ${hourly(least)} to ${hourly(most)} an hour.`,
      ),
    ],
  ];
}

function basis({ groups, ownPrices }: PlanReport): string {
  const unpriced = groups.filter(
    ({ hourlyCost }) => hourlyCost.now === undefined || hourlyCost.planned === undefined,
  );
  return unpriced.length > 0
    ? `A price is unknown in ${someOf(unpriced.map(({ name }) => name))}: give it with --prices.`
    : `Costs are in US dollars, ${describeBasis(ownPrices)}, for the pods as they are now.`;
}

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
  const { groups, steps, blocked, leftOut, notes } = plan;
  const priced = groups.some(({ hourlyCost }) => hourlyCost.now || hourlyCost.planned);
  const groupLines = (shown: PlanReport["groups"]): Line[] =>
    table(
      shown.map((one) => [one.name, change(one.nodes, figure), priced ? change(one.hourlyCost, hourly) : ""]),
      ["NAME", "NODES", "AN HOUR"],
    );
  const used = groups.filter(({ nodes }) => excerpt.all || nodes.now + nodes.planned > 0);
  return excerpt.clip([
    [headline(plan), ...advice(plan)],
    [...totals(plan), ...range(plan)],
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
    [...notes, `${basis(plan)} Nothing was changed.`].map((note) => [toned("dim", note)]),
  ]);
}
