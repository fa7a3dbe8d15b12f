import { expect, test } from "vitest";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { Aws } from "../../src/providers/aws/client/clients.ts";
import { Discoverer } from "../../src/providers/aws/discovery/discoverer.ts";
import { parseSelectors } from "../../src/providers/aws/discovery/selector.ts";
import { explainNode } from "../../src/report/explain-node.ts";
import { readState } from "../../src/report/read-state.ts";
import { buildReport } from "../../src/report/report.ts";
import { HOUR, MINUTE } from "../../src/runtime/time.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();

/** What the dry run's own dashboard draws from. */
const survey = () =>
  readState(
    { cache: world.term.cache, workloads: world.term.cache.workloads, dryRun: true },
    world.clock.now(),
  );

/** Each distinct thing that it has said. */
const story = () => [
  ...new Set(world.logLines.map((line) => (line.startsWith("{") ? JSON.parse(line).msg : line))),
];

test("a growth stays a thing that would happen, and explain does not contradict it", async () => {
  await world.restartController({ dryRun: true });
  const group = world.group("growing");
  await group.create({ size: 1 }, { autoscaling: { minSize: 1, maxSize: 5 } });
  await group.run(3, { nodeSelector: { "node.kubernetes.io/instance-type": "m5.large" } });
  await world.readyPods("growing", 1);
  await world.until(() => story().some((line) => line.includes("would grow from 1 to 3")));
  world.logLines.length = 0;
  await world.runFor(HOUR, 10 * MINUTE);
  expect(story()).toEqual([expect.stringMatching(/^Dry run: would grow from 1 to 3 machines: /)]);

  const { problems, groups, pending } = buildReport(survey());
  expect([problems, groups[0].targetSize]).toEqual([[], 1]);
  expect(pending).toMatchObject([{ verdict: "grow", why: "growing would grow for it" }]);
  const { stdout } = await world.nodetide(["explain", "pod", pending[0].pods[0], "-o", "json"]);
  expect(JSON.parse(stdout)).toMatchObject({
    verdict: "unknown",
    gaps: [{ message: expect.stringContaining("dry run") }],
  });
  expect([world.awsWrites(), (await group.object()).status]).toEqual([[], undefined]);
});

test("a surplus machine is never said to drain, or to be kept after all", async () => {
  await world.restartController({ dryRun: true });
  await world.addGroup("surplus", { size: 2, min: 0 });
  await world.group("surplus").declare({ replicas: 1 });
  await world.until(() => story().some((line) => line.includes("would remove")));
  await world.runFor(HOUR, 10 * MINUTE);
  expect(story().filter((line) => !line.startsWith("Dry run: would remove i-"))).toEqual([]);
  expect(buildReport(survey())).toMatchObject({ drains: [], groups: [{ counts: { Ready: 2 } }] });
});

test("a discovered group is planned, though it gets no NodeGroup", async () => {
  await world.restartController({ dryRun: true });
  const [{ name }] = await world.addGroup("found", { size: 1, min: 0, tags: { discover: "yes" } });
  new Discoverer(
    { ...world.term, aws: new Aws(world.term.access) },
    { selectors: parseSelectors("asg:tag=discover"), engine: "Builtin" },
  ).start();
  await world.until(() => story().some((line) => line.startsWith("Dry run: would remove")), {
    every: 2 * MINUTE,
  });
  expect(explainNode(survey(), name)).toMatchObject({
    group: "found",
    verdict: "remove",
    summary: expect.stringMatching(/^It would go now/),
  });
  expect([world.awsWrites(), await world.kube.list(NODE_GROUPS)]).toEqual([[], []]);
});
