// What a failed history prints.

import { zoneOf } from "../../src/api/well-known-labels.ts";
import type { Group } from "./group.ts";
import type { World } from "./world.ts";

const LOG_LINES = 60;

/** Each Node with its zone, its pods, and the planner's reason for keeping it. */
async function describeNode({ sandbox, pods }: World, { metadata, spec }): Promise<string> {
  const { name, labels, annotations } = metadata;
  const residents = pods.list().flatMap((pod) => (pod.spec?.nodeName === name ? pod.metadata.name : []));
  const { stdout, stderr } = await sandbox.nodetide(["explain", "node", name, "--output", "json"]);
  const why = stdout ? JSON.parse(stdout).summary : stderr.trim();
  return JSON.stringify({ node: name, zone: zoneOf(labels), pods: residents, why, spec, annotations });
}

/** `words` pick the controllers' lines, beside those that name the group. */
export async function reportOn(group: Group, happened: string[], words: Iterable<string>): Promise<string> {
  const { world, script, fleet, load } = group;
  const { ledger, conditions = [] } = world.groups.get(script.name)?.status ?? {};
  const pending = [...group.pods("load"), ...group.pods("guarded")].filter(({ spec }) => !spec.nodeName);
  const problems = conditions.filter(({ status }) => status !== "True");
  return [
    JSON.stringify({ ...script, steps: happened }),
    JSON.stringify({ load, pending: pending.map(({ metadata }) => metadata.name), ledger, problems }),
    ...fleet.members().map((member) => JSON.stringify(member)),
    ...(await Promise.all(group.nodes().map((node) => describeNode(world, node)))),
    ...world.logsAbout([`group=${script.name}`, `${script.name} `, ...words]).slice(-LOG_LINES),
  ].join("\n");
}
