import { ANNOTATIONS } from "../../api/marks.ts";
import { NODES } from "../../kube/resources.ts";
import type { ReplaceOutcome, ReplaceResult } from "../../report/model.ts";
import { checkRequests, type Request, RequestFollower } from "../../report/replace-request.ts";
import { headOf } from "../../report/report.ts";
import { type Line, toned } from "../../report/terminal/lines.ts";
import { warningLines } from "../../report/terminal/parts.ts";
import { messageOf } from "../../runtime/errors.ts";
import { duration, toggle } from "../../runtime/settings.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { formatDuration, SECOND, sleep, systemClock } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { asText, type Inspection, inspect, inspectionSettings, print } from "../inspection.ts";

type Say = (line: Line) => void;

const takeBack = (requests: Request[]): string =>
  `kubectl annotate node ${requests.map(({ node }) => node).join(" ")} ${ANNOTATIONS.replace}-`;

const lineOf = ({ node, message }: ReplaceOutcome): Line => [toned("bold", node), `: ${message}`];

function checkedRequests({ cache, survey }: Inspection, names: string[]): Request[] {
  for (const [kind, { state }] of [["nodes", cache.nodes] as const, ["nodegroups", cache.groups] as const]) {
    if (state !== "current" && state !== "absent")
      throw new Error(`Cannot list ${kind}. Use a context whose user may list and watch them.`);
  }
  const { requests, refusals } = checkRequests(survey(), names);
  if (refusals.length > 0) throw new Error([...refusals, "Nothing was changed."].join("\n"));
  return requests;
}

async function annotate({ kube, cache }: Inspection, requests: Request[]): Promise<void> {
  for (const [index, { node }] of requests.entries()) {
    const patch = { metadata: { annotations: { [ANNOTATIONS.replace]: "true" } } };
    const patched = await kube.patch(NODES, node, patch).catch((cause) => {
      const state =
        index > 0
          ? `The requests before it stand. To take them back: ${takeBack(requests.slice(0, index))}`
          : "Nothing was changed.";
      throw new Error(`Cannot annotate ${node}: ${messageOf(cause)}\n${state}`, { cause });
    });
    cache.nodes.observe(patched);
  }
}

/** Says each change, until every request has its outcome, the time is up, or the user interrupts. */
async function follow(
  { survey }: Inspection,
  requests: Request[],
  timeoutMs: number,
  say: Say,
): Promise<ReplaceOutcome[]> {
  const stop = shutdownSignal();
  const start = systemClock.now();
  const followed = requests.map((request) => {
    const last: ReplaceOutcome = { ...request, outcome: "waiting", message: "" };
    return { follower: new RequestFollower(request), last };
  });
  const open = () => followed.filter(({ last }) => last.outcome === "waiting");
  for (;;) {
    const seen = survey();
    const elapsed = seen.now - start;
    for (const each of open()) {
      const before = each.last.message;
      each.last = { ...each.last, ...each.follower.follow(seen) };
      if (each.last.message !== before)
        say([toned("dim", `${formatDuration(elapsed).padStart(6)}  `), ...lineOf(each.last)]);
    }
    if (open().length === 0 || stop.aborted || (timeoutMs > 0 && elapsed >= timeoutMs)) break;
    await sleep(SECOND / 2, stop);
  }
  const ending = stop.aborted ? "interrupted" : `not replaced within ${formatDuration(timeoutMs)}`;
  for (const each of open())
    each.last = { ...each.last, outcome: "timedOut", message: `${ending} (${each.last.message})` };
  return followed.map(({ last }) => last);
}

function failureOf(outcomes: ReplaceOutcome[]): Error | undefined {
  const failed = outcomes.filter(({ outcome }) => outcome !== "replaced");
  if (failed.length === 0) return undefined;
  const standing = failed.filter(({ outcome }) => outcome !== "withdrawn");
  const lines = [
    `${failed.length} of ${outcomes.length} not replaced.`,
    ...failed.map(({ node, message }) => `${node}: ${message}`),
    ...(standing.length > 0
      ? [`The request stands, and the controller keeps trying. To take it back: ${takeBack(standing)}`]
      : []),
  ];
  return new Error(asText([lines.map((line) => [line])]));
}

export const command = defineCommand({
  usage: "replace <node...>",
  description: COMMANDS.replace,
  settings: {
    wait: toggle("Show progress until every node is replaced, and fail if one is not"),
    timeout: duration("How long --wait waits; 0 for no limit", "1h"),
    dryRun: toggle("Check the names, and change nothing"),
    ...inspectionSettings,
  },
  async run({ wait, timeout, dryRun, ...values }, names) {
    const inspection = await inspect(values);
    const requests = checkedRequests(inspection, names);
    // Standard output holds the JSON alone.
    const stream = values.output === "json" ? process.stderr : process.stdout;
    const say: Say = (line) => stream.write(asText([[line]]));
    warningLines(inspection.survey().warnings).warnings.forEach(say);

    if (!dryRun) await annotate(inspection, requests);
    const asked = requests.map(
      (request): ReplaceOutcome => ({
        ...request,
        outcome: dryRun ? "dryRun" : "requested",
        message: `${dryRun ? "would be" : "will be"} drained once a new machine of ${request.group} is Ready`,
      }),
    );
    for (const outcome of asked) say([dryRun ? "(dry run) " : "", ...lineOf(outcome)]);
    if (!dryRun) say([toned("dim", `To take the request back: ${takeBack(requests)}`)]);

    const waits = wait && !dryRun;
    const nodes = waits ? await follow(inspection, requests, timeout, say) : asked;
    const result: ReplaceResult = { ...headOf(inspection.survey()), nodes };
    if (values.output === "json") print(result, () => [], "json");
    const failure = waits && failureOf(nodes);
    if (failure) throw failure;
    return 0;
  },
});
