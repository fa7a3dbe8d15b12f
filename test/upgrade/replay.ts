// Repeats a recording up to one of its steps, on a group of its own, while no controller runs.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { computeAs } from "../support/compute.ts";
import { groupIn } from "../support/groups.ts";
import { nodeGroup, retry, waitFor } from "../support/sandbox.ts";
import { STORIES } from "./stories.ts";

export const RELEASE = "7b112df";
export const FIXTURES = `test/fixtures/${RELEASE}`;

const linesOf = (story: string) => readFileSync(`${FIXTURES}/${story}.jsonl`, "utf8").trim().split("\n");

/** What a change says of the work's progress, without its times and names. */
function progressOf({ call, status, marks }) {
  if (call) return JSON.stringify(call);
  if (marks === null) return "no Node";
  const words =
    /"(draining|drained|sent|left|call|requestId|operation|promised|released)\\?"|"target":\d|[a-z]+-retirement|parked/g;
  if (marks?.unschedulable) return `Node ${[...new Set(JSON.stringify(marks).match(words))]}`;
  return status?.ledger && `ledger ${JSON.stringify(status.ledger).match(words)}`;
}

/** The steps after which the release may stop: each call, and each step of a ledger or of a drain's record. */
export function stepsOf(story: string) {
  const changes = linesOf(story).map((line) => JSON.parse(line));
  // With no agent in the replay, an interruption is known only once it is on record.
  const first = changes.findIndex(({ begins, marks }) =>
    STORIES[story].interruption ? marks?.unschedulable : begins,
  );
  // The queue's story differs from the agent's only on the Node.
  const isOwn = ({ node }) => node || !STORIES[story].queue;
  const progress = changes.map((change, step) => step >= first && isOwn(change) && progressOf(change));
  return progress.flatMap((text, step) => (text && progress.indexOf(text) === step ? step : []));
}

/** Longer than EC2's, so that a slow replay does not outlast it. */
export const NOTICE_SECONDS = 600;

/** As if it had been written just now. */
function shifted(value: object, at: number) {
  const shift = Date.now() - at;
  return JSON.parse(
    JSON.stringify(value)
      .replace(/(?<![\w-])\d{13}\b|(?<=scale-down-)\d{13}/g, (ms) => String(Number(ms) + shift))
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => new Date(Date.parse(time) + shift).toISOString())
      .replace(/(?<="deadline\\":\\")[^\\]+/g, new Date(Date.now() + NOTICE_SECONDS * 1000).toISOString()),
  );
}

export function replayer(sandbox) {
  const { kube, host, aws, gcp } = sandbox;
  // A machine gets its kubelet when the recording has its Node, or else at `letJoin`.
  const joined = new Set<string>();
  let holding = true;
  const powerOn = host.powerOn.bind(host);
  const mayJoin = ({ id, nodeName }) => !holding || joined.has(id) || joined.has(nodeName);
  host.powerOn = (spec) =>
    powerOn({ ...spec, mayStartKubelet: () => mayJoin(spec) && spec.mayStartKubelet() });

  async function replay(story: string, step: number) {
    const name = `${story}-${step}`;
    const group = groupIn(sandbox, name);
    const { interruption, group: options } = STORIES[story];
    /** What the recording calls each machine, request and operation, and what it is called here. */
    const names = new Map<string, string>();
    const rename = (text: string) =>
      [...names].reduce((all, [old, id]) => all.replaceAll(old, id), text.replaceAll(story, name));
    const nodeNames = new Map<string, string>();
    const stored = { status: {} };
    let writtenAt = 0;
    let victim: string;
    let operation: string;

    async function read(line: string) {
      for (const [id] of line.matchAll(/\bi-[0-9a-f]{17}\b/g)) {
        const unnamed = () => aws.instances(name).find((one) => ![...names.values()].includes(one.id));
        if (!names.has(id)) names.set(id, (await waitFor(unnamed)).id);
      }
      for (const [, id] of line.matchAll(/"requestId":"([^"]+)"/g))
        names.set(id, names.get(id) ?? randomUUID());
      for (const [, id] of line.matchAll(/"instanceId\\":\\"(\d+)/g)) names.set(id, names.get(id) ?? victim);
      for (const [, id] of line.matchAll(/"operation":"([^"]+)"/g)) names.set(id, names.get(id) ?? operation);
      return JSON.parse(rename(line));
    }

    async function send({ action, params }) {
      // A lifecycle action can be completed only once AWS has got that far.
      if (options) return retry(() => aws.call(...action.split(":"), params));
      const { method, path, body, ...query } = params;
      operation = (await computeAs(gcp).call(method, `${path}?${new URLSearchParams(query)}`, body)).name;
    }

    async function mark(id: string, marks) {
      if (!marks) {
        joined.delete(id);
        await waitFor(() => host.find(id)?.state !== "running");
        return kube.delete(NODES, nodeNames.get(id));
      }
      if (!joined.has(id)) {
        joined.add(id);
        nodeNames.set(id, (await waitFor(() => host.find(id))).spec.nodeName);
        await sandbox.readyNode(nodeNames.get(id));
      }
      const { labels, annotations, unschedulable = null, taints } = marks;
      const nodeName = nodeNames.get(id);
      await kube.patch(NODES, nodeName, {
        metadata: { labels, annotations },
        spec: { unschedulable, taints },
      });
      if (!JSON.stringify(annotations).includes("drained")) return;
      for (const { metadata } of await sandbox.podsOn(nodeName))
        await kube.delete(PODS, metadata, { gracePeriodSeconds: 0 });
    }

    if (options) await sandbox.createGroup(name, options);
    for (const line of linesOf(story).slice(0, step + 1)) {
      const { at, call, node, marks, begins, status, ...object } = await read(line);
      writtenAt = at;
      Object.assign(stored, object, { status: { ...stored.status, ...status } });
      for (const { id, state } of status?.machines ?? []) {
        const isOff = () => host.find(id)?.state !== "running";
        if (["warm", "stopped", "gone"].includes(state)) await waitFor(isOff);
      }
      if (call) await send(call);
      if (node) await mark(node, shifted(marks, at));
      if (!begins) continue;
      await group.run(1);
      await sandbox.readyPods(name, 1);
      victim = host.find(begins).spec.id;
      if (interruption) sandbox.interrupt(begins, interruption);
    }

    const { finalizers, spec, status: fields } = shifted(stored, writtenAt);
    const status = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
    const created = await kube.create(NODE_GROUPS, {
      ...nodeGroup(name, spec),
      metadata: { name, finalizers },
    });
    await kube.replace(NODE_GROUPS, { ...created, status }, { subresource: "status" });
    const isTerminationInDoubt = linesOf(story)[step + 1]?.includes(":TerminateInstance");
    return { ...group, replicas: spec.replicas, victim, isTerminationInDoubt };
  }

  return {
    replay,
    letJoin() {
      holding = false;
    },
  };
}
