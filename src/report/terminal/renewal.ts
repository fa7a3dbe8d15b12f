import { groupBy } from "../../runtime/collections.ts";
import { formatDuration } from "../../runtime/time.ts";
import { count, someOf } from "../../runtime/words.ts";
import type { GroupReport, RenewalReport, ReplacementReport } from "../model.ts";
import type { Excerpt } from "./excerpt.ts";
import { indented, type Line, type Span, section, type Tone, table, toned } from "./lines.ts";

const SHOWN = { groups: 5, underWay: 5, waits: 3 };

const TONES: Record<string, Tone> = { Halted: "red", Blocked: "yellow", Renewing: "cyan" };

function underWayRow({ id, node = id, progress, soakEndsAt }: ReplacementReport, now: number): Span[] {
  const left = soakEndsAt ? ` (${formatDuration(Date.parse(soakEndsAt) - now)} left)` : "";
  return [node, progress + left];
}

function waitLines({ due }: RenewalReport, excerpt: Excerpt): Line[] {
  const lines = [...groupBy(due, ({ waitsFor }) => waitsFor)].map(([waitsFor, same]): Line => {
    const names = same.map(({ id, node = id }) => node);
    const verb = names.length === 1 ? "waits" : "wait";
    return [`${someOf(names, excerpt.all ? names.length : 1)} ${verb}: `, toned("dim", waitsFor)];
  });
  return excerpt.first(lines, SHOWN.waits, "reason", (shown) => shown);
}

function groupLines({ name, renewal }: GroupReport, now: number, excerpt: Excerpt): Line[] {
  if (!renewal) return [];
  const { state, toReplace, outdated, underWay } = renewal;
  const left = `${count(toReplace, "node")} to replace${outdated ? `, ${outdated} outdated` : ""}`;
  const rows = underWay.map((one) => underWayRow(one, now));
  return [
    [name, "  ", toned(TONES[state] ?? "dim", state), `  ${left}`],
    ...indented([...excerpt.first(rows, SHOWN.underWay, "node", table), ...waitLines(renewal, excerpt)]),
  ];
}

/** Only the groups that have nodes to replace. */
export function renewalSection(groups: GroupReport[], now: number, excerpt: Excerpt): Line[] {
  const renewing = groups.filter(({ renewal }) => renewal?.toReplace);
  return section(
    "Renewal",
    excerpt.first(renewing, SHOWN.groups, "group", (shown) =>
      shown.flatMap((group) => groupLines(group, now, excerpt)),
    ),
  );
}
