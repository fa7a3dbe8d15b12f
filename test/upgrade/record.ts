// Records what a release writes, step by step, as fixtures for the upgrade test.
//   node --import tsx test/upgrade/record.ts BUILT_CLONE_OF_THE_RELEASE test/fixtures/COMMIT

import "../support/scrub-environment.ts";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { versionOf } from "../../src/api/objects.ts";
import { Informer } from "../../src/kube/informer.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { createEventQueue } from "../../src/sandbox/termination-handler.ts";
import { watchGcpGroups } from "../support/gcp-groups.ts";
import { groupIn } from "../support/groups.ts";
import { CONTROLLER, nodeGroup, startSandbox, waitFor, withEnv } from "../support/sandbox.ts";
import { STORIES } from "./stories.ts";

const [clone, folder] = process.argv.slice(2);
const program = join(clone, "dist/nodetide.js");
const sandbox = await startSandbox({ program, controller: false, bootSeconds: 4, resumeSeconds: 3 });
const { kube, aws, gcp, log, signal } = sandbox;
const crd = join(clone, "charts/nodetide/crds/nodegroups.yaml");
await sandbox.kubectl("replace", "-f", crd);

/** Each has the cluster's resourceVersion of its moment, which puts the cloud's calls in order with the writes. */
let changes = [];
const note = (version: number, change: object) => changes.push({ version, at: Date.now(), ...change });
async function noteNow(change: object) {
  const list = await kube.request({ method: "GET", path: "/api/v1/namespaces?limit=1" });
  note(versionOf(list) + 0.5, change);
}

const isOurs = (key: string) => /^(nodetide.io|alpha.eksctl.io|node-lifecycle)/.test(key);
const ours = (map = {}) => Object.fromEntries(Object.entries(map).filter(([key]) => isOurs(key)));
const marksOf = (node) => ({
  labels: ours(node.metadata.labels),
  annotations: ours(node.metadata.annotations),
  unschedulable: node.spec.unschedulable,
  taints: node.spec.taints?.filter(({ key }) => isOurs(key)) ?? [],
});
const idOf = (node) => node.spec.providerID.split("/").at(-1);

const [groups, nodes] = [NODE_GROUPS, NODES].map((kind) => new Informer(kube, kind, { log }));
for (const informer of [groups, nodes]) void informer.run(signal);
/** Only what has changed, with null for what has gone. */
function difference(now = {}, before = {}) {
  const changed = Object.keys({ ...before, ...now }).filter(
    (key) => !isDeepStrictEqual(now[key], before[key]),
  );
  return Object.fromEntries(changed.map((key) => [key, now[key] ?? null]));
}
const partsOf = (group) => ({ finalizers: group?.metadata.finalizers, spec: group?.spec });
groups.onChange((group, former) => {
  if (!group) return;
  const status = difference(group.status, former?.status);
  note(versionOf(group), { ...difference(partsOf(group), partsOf(former)), status });
}, signal);
nodes.onChange((node, former) => {
  if (!node) void noteNow({ node: idOf(former), marks: null });
  else if (!former || !isDeepStrictEqual(marksOf(node), marksOf(former)))
    note(versionOf(node), { node: idOf(node), marks: marksOf(node) });
}, signal);
for (const { settings } of [aws, gcp]) {
  settings.afterCall = async ({ action, params, caller, error }) => {
    const isRead =
      /:(Describe|Get|List)|^sqs:/.test(action) || params.method === "GET" || /\/wait$/.test(params.path);
    if (caller === CONTROLLER && !isRead && !error) await noteNow({ call: { action, params } });
  };
}

async function play(name: string, story) {
  const group = groupIn(sandbox, name);
  const settled = story.group
    ? (size) => group.settled(size, story.sizes ? story.spec.replicas - size : 0)
    : (size) => watchGcpGroups(sandbox).settled(name, size);
  sandbox.setAgents(!story.queue);
  const queue = story.queue && (await createEventQueue(aws, name, { source: ["aws.ec2"] }));
  const controller = await sandbox.startController(withEnv(queue ? { QUEUE_URL: queue.url } : {}), name);
  changes = [];
  if (story.group) await sandbox.addGroup(name, story.group);
  await (story.group ? group.declare(story.spec) : sandbox.apply(nodeGroup(name, story.spec)));
  await settled(story.spec.replicas);
  await group.run(1);
  const [{ spec }] = await sandbox.readyPods(name, 1);
  await group.condition("Ready", "True");
  await noteNow({ begins: idOf(await kube.get(NODES, spec.nodeName)) });
  if (story.interruption) {
    sandbox.interrupt(spec.nodeName, story.interruption);
    await waitFor(async () => !(await kube.get(NODES, spec.nodeName)));
    await settled(1);
  }
  for (const replicas of story.sizes ?? []) {
    await kube.patch(NODE_GROUPS, name, { spec: { replicas } });
    await settled(replicas);
  }
  await controller.kill();
  const played = changes.toSorted((a, b) => a.version - b.version).map(({ version, ...change }) => change);
  await kube.patch(NODE_GROUPS, name, { metadata: { finalizers: null } });
  await kube.delete(NODE_GROUPS, name);
  return played;
}

mkdirSync(folder, { recursive: true });
try {
  copyFileSync(crd, join(folder, "crd.yaml"));
  for (const [name, story] of Object.entries(STORIES)) {
    const lines = (await play(name, story)).map((change) => `${JSON.stringify(change)}\n`);
    writeFileSync(join(folder, `${name}.jsonl`), lines.join(""));
  }
} finally {
  await sandbox.close();
}
