import { expect, test } from "vitest";
import { ANNOTATIONS } from "../../src/api/marks.ts";
import { NODES } from "../../src/kube/resources.ts";
import { readState } from "../../src/report/read-state.ts";
import { buildReport } from "../../src/report/report.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();

const annotated = async () =>
  (await world.kube.list(NODES)).filter(({ metadata }) => metadata.annotations?.[ANNOTATIONS.replace]);

test("replace checks every name first, fails at its time-out, and waits for the old machine to go", async () => {
  const group = world.group("asked");
  await group.create({ size: 1 }, { replicas: 1 });
  const [{ id, nodeName }] = await group.settled(1);

  const [mistyped, dry] = await Promise.all([
    world.nodetide(["replace", nodeName, `${nodeName}x`]),
    world.nodetide(["replace", id, "--dry-run", "--wait", "-o", "json"]),
  ]);
  expect(mistyped).toMatchObject({ code: 1, stderr: expect.stringContaining(`Did you mean ${nodeName}?`) });
  expect(JSON.parse(dry.stdout).nodes).toMatchObject([{ node: nodeName, outcome: "dryRun" }]);
  expect(await annotated()).toEqual([]);

  // The controller takes no step meanwhile.
  expect(await world.nodetide(["replace", nodeName, "--wait", "--timeout=1ms"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`kubectl annotate node ${nodeName} ${ANNOTATIONS.replace}-`),
  });
  await world.kubectl("annotate", "node", nodeName, `${ANNOTATIONS.replace}-`);

  let result: object | undefined;
  void world.nodetide(["replace", nodeName, "--wait", "-o", "json"]).then((ended) => {
    result = ended;
  });
  const { code, stdout } = await world.until(() => result ?? false);
  expect([code, JSON.parse(stdout).nodes]).toMatchObject([0, [{ id, outcome: "replaced" }]]);
  expect(group.inService().map((one) => one.id === id)).toEqual([false]);
});

test("a dry run shows the whole roll, and writes nothing", async () => {
  await world.restartController({ dryRun: true });
  const writes = world.aws.calls.length;
  const group = world.group("rehearsed");
  await world.addGroup(group.name, { size: 2 });
  await world.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: group.name,
    SourceVersion: "1",
    LaunchTemplateData: { InstanceType: "m5.xlarge" },
  });
  await group.declare({ replicas: 2, renewal: { maxSurge: 2 } });
  const roll = "would replace 2 nodes, 2 at a time, after one canary has been healthy for 5m";
  await world.until(() => world.logLines.some((line) => line.includes(roll)));

  const { groups, problems } = buildReport(
    readState({ cache: world.term.cache, dryRun: true }, world.clock.now()),
  );
  expect([problems, groups[0].renewal]).toMatchObject([[], { toReplace: 2, underWay: [], due: [{}, {}] }]);
  expect([world.awsWrites(writes), (await group.object()).status]).toEqual([[], undefined]);
  expect((await world.kube.list(NODES)).filter(({ spec }) => spec.taints)).toEqual([]);
});
