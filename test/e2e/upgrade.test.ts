// `helm upgrade` from the latest release: its objects, its agents and its CRD meet today's controller and roles.

import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { GCE_LABELS } from "../../src/api/gce-marks.ts";
import { LEDGER_VERSION } from "../../src/api/ledger.ts";
import { recordOf } from "../../src/api/termination.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { eachOf } from "../../src/runtime/collections.ts";
import { createEventQueue } from "../../src/sandbox/termination-handler.ts";
import { watchGcpGroups } from "../support/gcp-groups.ts";
import { groupIn } from "../support/groups.ts";
import { retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { FIXTURES, NOTICE_SECONDS, RELEASE, replayer, stepsOf } from "../upgrade/replay.ts";
import { STORIES } from "../upgrade/stories.ts";

const clone = mkdtempSync(join(tmpdir(), "nodetide-release-"));
afterAll(() => rmSync(clone, { recursive: true }));

// The agents are the release's. The controller is started by hand, and is today's.
const sandbox = await useSandbox({
  program: join(clone, "dist/nodetide.js"),
  controller: false,
  agents: false,
});
const { kube, aws, gcp, host } = sandbox;
const { settled, vmsOf } = watchGcpGroups(sandbox);
const { replay, letJoin } = replayer(sandbox);
const steps = Object.keys(STORIES).flatMap((story) => stepsOf(story).map((step) => [story, step] as const));
const groups = new Map();
let controller;

beforeAll(async () => {
  await sandbox.kubectl("replace", "-f", `${FIXTURES}/crd.yaml`);
  host.deleteNodeAfterSeconds = undefined;
  aws.settings.spotNoticeSeconds = NOTICE_SECONDS;
  await eachOf(steps, 12, async (step) => groups.set(step.join(), await replay(...step)));
  const { url } = await createEventQueue(aws, "events", { source: ["aws.ec2"] });
  const env = { NODETIDE_CLUSTER_NAME: "sandbox", NODETIDE_CLOUD_SETTLE_TIME: "3s", QUEUE_URL: url };
  controller = await sandbox.startNodetide(["controller"], { env });
  // A machine that the release launched is still booting when today's controller first sees it.
  await waitFor(async () => (await kube.list(NODE_GROUPS)).every(({ status }) => status.observedUid));
  letJoin();
});

test.each(steps)("%s is finished from step %i, with no machine lost or added", async (story, step) => {
  const group = groups.get([story, step].join());
  const { name, replicas, victim } = group;
  const { spec, interruption } = STORIES[story];
  if (spec.gcp) {
    await waitFor(() => !host.find(victim));
    await settled(name, replicas);
    await waitFor(() => vmsOf(name).every(({ labels }) => labels[GCE_LABELS.clusterUid]));
    const inserts = gcp.calls
      .map(({ params }) => params.body?.name)
      .filter((vm) => vm?.startsWith(`${name}-`));
    expect(new Set(inserts).size).toBe(2);
  } else {
    if (interruption) await waitFor(() => !host.find(victim));
    await group.settled(replicas, spec.replicas - replicas);
    const launched = aws.instances().filter(({ tags }) => tags["aws:autoscaling:groupName"] === name);
    // A termination that may yet arrive is repeated without a decrement, which AWS may briefly make up for.
    expect(group.isTerminationInDoubt ? [2, 3] : [2]).toContain(launched.length);
  }
  await group.openNodes(replicas);
  await sandbox.readyPods(name, 1);
  expect((await group.object()).status.ledger).toMatchObject({ version: LEDGER_VERSION, target: replicas });
});

test("the release's tags, hooks and protection are still known to be ours", async () => {
  const group = groups.get(steps.findLast(([story]) => story === "parking").join());
  const AutoScalingGroupName = group.name;
  const hooks = async () =>
    (await sandbox.autoScaling.describeLifecycleHooks({ AutoScalingGroupName })).LifecycleHooks;
  const tags = async () => (await sandbox.describeGroup(group.name)).Tags.map(({ Key }) => Key);
  expect(await tags()).toContain("team");
  expect(await hooks()).toHaveLength(2);
  await kube.patch(NODE_GROUPS, group.name, { spec: { aws: { additionalTags: null } } });
  await retry(async () => expect(await tags()).not.toContain("team"));
  await kube.delete(NODE_GROUPS, group.name);
  await waitFor(async () => !(await group.object()));
  expect(await hooks()).toEqual([]);
  expect(group.instances(/^InService$/).map((one) => one.protected)).toEqual([false, false]);
});

const hasHistory = spawnSync("git", ["cat-file", "-e", RELEASE]).status === 0;

describe.runIf(hasHistory)("the release's agent, built from the repository's history", () => {
  beforeAll(() => {
    const archive = join(clone, "source.tar");
    execFileSync("git", ["archive", "--output", archive, RELEASE]);
    execFileSync("tar", ["-xf", archive, "-C", clone]);
    symlinkSync(resolve("node_modules"), join(clone, "node_modules"));
    execFileSync(process.execPath, [join(clone, "scripts/build.mjs"), "--no-sandbox"]);
  });

  test.for([
    ["has lost its rights over pods", "nodetide-agent"],
    ["keeps them, with agent.mode: drain", "lone-nodetide-agent"],
  ])("%s, and its node is replaced before it is drained", async ([, account]) => {
    const token = await sandbox.serviceAccountToken("kube-system", account);
    // Its pod has none of today's settings.
    sandbox.setAgents(({ env: { NODETIDE_MARK_ONLY, NODETIDE_EVICT_BY_TAINT, ...env }, ...pod }) => ({
      ...pod,
      env,
      token,
    }));
    const group = groupIn(sandbox, account);
    await group.create({ size: 1, spot: true }, { replicas: 1 });
    await group.run(1);
    const [{ id, nodeName }] = await group.settled(1);
    await sandbox.readyPods(account, 1);
    await waitFor(() => host.find(id).agent?.logs());
    sandbox.setAgents(false);

    sandbox.interrupt(id, "spot");
    await waitFor(async () => recordOf(await kube.get(NODES, nodeName), "agent"));
    await waitFor(() => !host.find(id));
    await group.settled(1);
    await sandbox.readyPods(account, 1);
    expect(group.sizeCalls([id])).toEqual(["set 2", "terminate -1"]);
    expect(host.undrained.filter((one) => one.id === id)).toEqual([]);
  });
});

test("the old CRD is reported, with what to apply, until it is replaced", async () => {
  const group = groups.get(steps[0].join());
  const { message } = await group.condition("CRDCurrent", "False", "OldCRD");
  expect(message).toMatch(/lacks spec\..*kubectl apply .*charts\/nodetide\/crds/);
  expect(controller.logs()).toContain(message);
  await group.condition("Ready", "True");

  await sandbox.kubectl(...message.split("run: kubectl ")[1].split(" "));
  await waitFor(
    async () => !(await group.object()).status.conditions.some(({ type }) => type === "CRDCurrent"),
  );
});
