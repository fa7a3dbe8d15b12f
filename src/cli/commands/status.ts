import type { Report } from "../../report/model.ts";
import { buildReport } from "../../report/report.ts";
import { Excerpt } from "../../report/terminal/excerpt.ts";
import type { Line } from "../../report/terminal/lines.ts";
import { statusBlocks } from "../../report/terminal/status.ts";
import { throttled } from "../../report/throttled.ts";
import { toggle } from "../../runtime/settings.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { SECOND, sleep } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { allSetting, asText, type Inspection, inspect, inspectionSettings, print } from "../inspection.ts";

const HOME = "\x1b[H";
const CLEAR_LINE = "\x1b[K";
const CLEAR_BELOW = "\x1b[J";
const WRAP_OFF = "\x1b[?7l";
const WRAP_ON = "\x1b[?7h";

/** Draws over the last screenful, so that nothing flickers or scrolls. */
function redraw(text: string): void {
  const lines = text.trimEnd().split("\n");
  const room = Math.max((process.stdout.rows || 24) - 1, 2);
  const more = `(${lines.length - room + 1} more lines; run without --watch for all)`;
  const shown = lines.length > room ? [...lines.slice(0, room - 1), more] : lines;
  const screen = shown.map((line) => `${CLEAR_LINE}${line}\n`).join("");
  process.stdout.write(`${HOME}${WRAP_OFF}${screen}${WRAP_ON}${CLEAR_BELOW}`);
}

/** For a pipe or a file: a new report only when more than the time has changed. */
function appendChanges(format: (report: Report) => string): (report: Report) => void {
  let last = "";
  return (report) => {
    const content = JSON.stringify({
      ...report,
      at: "",
      gaps: report.gaps.map(({ source, state }) => source + state),
    });
    if (content !== last) process.stdout.write(`${format(report)}\n`);
    last = content;
  };
}

function watcherFor(
  output: "text" | "json",
  blocksOf: (report: Report) => Line[][],
): (report: Report) => void {
  if (output === "json") return appendChanges((report) => JSON.stringify(report));
  if (process.stdout.isTTY && process.env.TERM !== "dumb")
    return (report) => redraw(asText(blocksOf(report)));
  return appendChanges((report) => `--- ${report.at}\n${asText(blocksOf(report))}`);
}

async function watch({ survey }: Inspection, show: (report: Report) => void): Promise<void> {
  const stop = shutdownSignal();
  const latest = throttled<Report>((previous) => buildReport(survey(), previous), 0);
  let readerLeft = false;
  process.stdout.once("error", () => {
    readerLeft = true;
  });
  while (!stop.aborted && !readerLeft) {
    show(latest());
    await sleep(SECOND, stop);
  }
}

export const command = defineCommand({
  usage: "status",
  description: COMMANDS.status,
  settings: {
    watch: { ...toggle("Keep showing changes, until interrupted"), short: "w" },
    all: allSetting,
    ...inspectionSettings,
  },
  async run(values) {
    const inspection = await inspect(values);
    if (inspection.cache.nodes.state === "forbidden") {
      throw new Error("May not list nodes. Use a context whose user may list and watch them.");
    }
    const blocksOf = (report: Report): Line[][] => statusBlocks(report, new Excerpt(values.all));
    if (values.watch) await watch(inspection, watcherFor(values.output, blocksOf));
    else print(buildReport(inspection.survey()), blocksOf, values.output);
    return 0;
  },
});
