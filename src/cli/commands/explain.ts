import { keyOf, type Pod } from "../../api/objects.ts";
import { EVENTS, PODS } from "../../kube/resources.ts";
import { explainNode } from "../../report/explain-node.ts";
import { explainPod } from "../../report/explain-pod.ts";
import type { NodeExplanation, PodExplanation } from "../../report/model.ts";
import { everyMachine } from "../../report/state.ts";
import { suggest } from "../../report/suggest.ts";
import { Excerpt } from "../../report/terminal/excerpt.ts";
import { explanationBlocks } from "../../report/terminal/explanation.ts";
import { UsageError } from "../../runtime/errors.ts";
import { text } from "../../runtime/settings.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { allSetting, type Inspection, inspect, inspectionSettings, print } from "../inspection.ts";

const KINDS = new Map(
  Object.entries({ pod: "pod", pods: "pod", po: "pod", node: "node", nodes: "node", no: "node" }),
);
const USAGE = 'Use "nodetide explain pod NAME" or "nodetide explain node NAME".';

const didYouMean = (names: string[]): string =>
  names.length > 0 ? ` Did you mean ${names.join(" or ")}?` : "";

/** Reads `pod NAME`, and `pod/NAME` as kubectl prints it. */
function subjectOf(args: string[]): { kind: string; name: string } {
  const [word = "", ...path] = args.join("/").split("/");
  const kind = KINDS.get(word.toLowerCase());
  if (!kind)
    throw new UsageError(`Cannot explain "${word}".${didYouMean(suggest(word, ["pod", "node"]))} ${USAGE}`);
  if (path.length > (kind === "pod" ? 2 : 1) || !path.at(-1) || path.some((part) => /^\.{0,2}$/.test(part))) {
    throw new UsageError(`Name one ${kind}. ${USAGE}`);
  }
  return { kind, name: path.join("/") };
}

async function findPod({ kube, cache }: Inspection, path: string, fallback: string): Promise<Pod> {
  const [name = "", namespace = fallback] = path.split("/").reverse();
  const pod = await kube.get(PODS, { name, namespace });
  if (pod) return pod;
  const { pods } = cache.workloads;
  const known = pods.state === "current" ? pods.list() : await kube.list(PODS, { namespace }).catch(() => []);
  const elsewhere = known.filter(({ metadata }) => metadata.name === name).map(keyOf);
  const neighbours = known.flatMap(({ metadata }) => (metadata.namespace === namespace ? metadata.name : []));
  const near = elsewhere.length > 0 ? elsewhere.slice(0, 3) : suggest(name, neighbours);
  throw new Error(`There is no pod "${name}" in the namespace ${namespace}.${didYouMean(near)}`);
}

/** For a user whose rights end at the namespace: the controller leaves its reasons on the pod. */
async function controllersWord({ kube }: Inspection, { metadata }: Pod): Promise<string | undefined> {
  const fieldSelector = `source=nodetide-controller,involvedObject.uid=${metadata.uid}`;
  const events = await kube.list(EVENTS, { namespace: metadata.namespace, fieldSelector }).catch(() => []);
  return events.sort((a, b) => Date.parse(a.lastTimestamp ?? "") - Date.parse(b.lastTimestamp ?? "")).at(-1)
    ?.message;
}

async function aboutPod(inspection: Inspection, name: string, namespace: string): Promise<PodExplanation> {
  const pod = await findPod(inspection, name, namespace || inspection.kube.namespace);
  const explanation = explainPod(inspection.survey(), pod);
  const word = explanation.verdict === "unknown" && (await controllersWord(inspection, pod));
  return word ? { ...explanation, summary: `The controller last said: ${word}` } : explanation;
}

function aboutNode({ survey, cache }: Inspection, name: string): NodeExplanation {
  if (cache.nodes.state !== "current") throw new Error("Cannot list nodes. Use a context whose user may.");
  const seen = survey();
  const explanation = explainNode(seen, name);
  if (explanation) return explanation;
  const names = everyMachine(seen).flatMap(({ machine: { id, node } }) => [id, node?.metadata.name ?? id]);
  throw new Error(`There is no node or machine "${name}".${didYouMean(suggest(name, names))}`);
}

export const command = defineCommand({
  usage: "explain <pod|node> [name]",
  description: COMMANDS.explain,
  settings: {
    namespace: { ...text("The pod's namespace; unset: the context's", "NAME"), short: "n" },
    all: allSetting,
    ...inspectionSettings,
  },
  async run(values, args) {
    const { kind, name } = subjectOf(args);
    const inspection = await inspect(values);
    const explanation =
      kind === "pod" ? await aboutPod(inspection, name, values.namespace) : aboutNode(inspection, name);
    print(explanation, (value) => explanationBlocks(value, new Excerpt(values.all)), values.output);
    return 0;
  },
});
