import { describe, expect, test } from "vitest";
import { ANNOTATIONS, TAINTS } from "../../src/api/marks.ts";
import { BUDGETS, NODES, PODS } from "../../src/kube/resources.ts";
import { isUnschedulable } from "../../src/planner/demand.ts";
import { HOUR, MINUTE } from "../../src/runtime/time.ts";
import { isOpen } from "../support/groups.ts";
import { waitFor } from "../support/wait.ts";
import { budget, daemonSet, isReady, nodeGroup, useWorld } from "../support/world.ts";

const world = await useWorld();
const { aws, kube } = world;
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const ONE_ZONE = ["us-east-1a"];
const SLOWLY = { every: MINUTE / 6 };
const SOAK = { soak: "1m" };
const NEVER_READY = "sandbox-pods-never-ready";
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();
const launched = ({ name }) =>
  aws.calls.filter(({ action, params }) => /SetDesired/.test(action) && params.AutoScalingGroupName === name)
    .length;

function newVersion({ name }, word = "patched") {
  const LaunchTemplateData = { UserData: Buffer.from(`#!/bin/sh\n# ${word}\n`).toString("base64") };
  return world.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: name,
    SourceVersion: "1",
    LaunchTemplateData,
  });
}

/** A group at its size, with one pod on each node. */
async function busy(name, size, spec, options = {}) {
  const group = world.group(name);
  await group.create(
    { size, zones: ONE_ZONE, ...options },
    spec.autoscaling ? spec : { replicas: size, ...spec },
  );
  const machines = await group.settled(size);
  await group.run(size);
  return { group, machines, old: idsOf(machines), pods: await world.readyPods(name, size) };
}

const states = async (group) => (await group.status()).ledger.removals.map(({ state }) => state);
const isReplaced = (group, old) => group.instances().every(({ id }) => !old.includes(id));
const readyCount = async (app) =>
  (await kube.list(PODS, { labelSelector: `app=${app}` })).filter(isReady).length;
const annotate = (nodeName, annotations) => kube.patch(NODES, nodeName, { metadata: { annotations } });

describe("outdated machines", () => {
  test("go after a canary has soaked, within maxSurge, and a crash at every step changes nothing", async () => {
    const { group, old } = await busy("rolled", 4, { renewal: { ...SOAK, maxSurge: "50%" } });
    await group.condition("UpToDate", "True");
    await newVersion(group);
    await world.until(async () => (await states(group)).includes("Soaking"), SLOWLY);
    expect(await group.status()).toMatchObject({ outdated: 4, replicas: 5 });
    expect(await group.conditionNow("UpToDate")).toMatchObject({ status: "False", reason: "Renewing" });
    expect(await group.conditionNow("Ready")).toMatchObject({ status: "True" });
    const tainted = (await group.nodes()).filter(({ spec }) =>
      spec.taints?.some(({ key }) => key === TAINTS.outdated),
    );
    expect(tainted).toHaveLength(4);
    await world.runFor(MINUTE / 2, MINUTE / 4);
    expect(idsOf(group.inService())).toEqual(expect.arrayContaining(old));

    let [most, before] = [0, ""];
    await world.until(
      async () => {
        most = Math.max(most, await group.desired());
        const now = (await states(group)).join();
        if (now !== before) await world.restartController();
        before = now;
        return isReplaced(group, old);
      },
      { ...SLOWLY, timeoutMs: 90_000 },
    );
    await group.settled(4);
    await group.condition("UpToDate", "True");
    expect([most, await group.desired(), (await group.status()).outdated]).toEqual([6, 4, 0]);
    await world.readyPods(group.name, 4);
  });

  test("are named by a release that finds their replacement unfinished, and lose their marks", async () => {
    const { group, old } = await busy("released", 1, { renewal: { soak: "1h" } });
    await newVersion(group);
    await world.until(async () => (await states(group)).includes("Soaking"), SLOWLY);
    world.stopController();
    const { stdout } = await world.nodetide(["release"]);
    expect(stdout).toMatch(RegExp(`is left over: .* has yet to prove healthy.* --instance-id ${old[0]} `));
    expect(group.instances()).toHaveLength(2);
    await waitFor(async () => (await group.nodes()).every(isOpen));
  });

  test("stay in a group without renewal", async () => {
    const { group, old } = await busy("unrenewed", 1, {});
    await newVersion(group);
    await world.runFor(HOUR, HOUR / 4);
    expect([idsOf(group.instances()), await group.conditionNow("UpToDate")]).toEqual([old, undefined]);
  });

  test("may pass our maxSize, and are not taken for unneeded", async () => {
    const autoscaling = { minSize: 2, maxSize: 2, scaleDownAfter: "1s" };
    const { group, old } = await busy("at-ours", 2, { autoscaling, renewal: SOAK });
    await newVersion(group);
    await world.until(() => isReplaced(group, old), SLOWLY);
    await group.settled(2);
    expect([launched(group), await group.events("ScaleDown")]).toEqual([2, []]);
  });

  test("are blocked at the cloud's maximum, with the way to make room", async () => {
    const { group } = await busy("at-theirs", 1, { renewal: SOAK }, { max: 1 });
    await newVersion(group);
    expect((await group.condition("UpToDate", "False", "Blocked", SLOWLY)).message).toMatch(
      /maximum of 1.*raise/,
    );
    expect(await group.conditionNow("Ready")).toMatchObject({ status: "True" });
  });

  test("are reported, never forced, where an annotation or a budget keeps them", async () => {
    const { group, machines, pods } = await busy("kept", 2, { renewal: SOAK });
    await world.apply(budget(group.name, { maxUnavailable: 0 }));
    await annotate(machines[0].nodeName, { "karpenter.sh/do-not-disrupt": "true" });
    await newVersion(group);
    await group.condition("UpToDate", "False", "Blocked", SLOWLY);
    await world.runFor(HOUR, HOUR / 4);
    const waits = (await group.status()).due.map(({ waitsFor }) => waitsFor).sort();
    expect(waits).toEqual([
      expect.stringContaining("do-not-disrupt"),
      expect.stringContaining("default/kept"),
    ]);
    expect([launched(group), uidsOf(await kube.list(PODS))]).toEqual([0, uidsOf(pods)]);
  });

  test("wait out a stock-out, which is no verdict on the template", async () => {
    const { group, old } = await busy("sold-out", 1, { autoscaling: { maxSize: 3 }, renewal: SOAK });
    aws.settings.stockOuts = [{}];
    await newVersion(group);
    await group.condition("UpToDate", "False", "Blocked", SLOWLY);
    expect((await group.status()).targetSize).toBe(1);
    aws.settings.stockOuts = [];
    await world.until(() => isReplaced(group, old), SLOWLY);
    await group.settled(1);
    expect(await group.events("RenewalHalted")).toEqual([]);
  });

  const smallerType = ({ name }) =>
    world.ec2.createLaunchTemplateVersion({
      LaunchTemplateName: name,
      SourceVersion: "1",
      LaunchTemplateData: { InstanceType: "m5.large" },
    });

  test("stay, and the new machine goes for good, where their pods would not fit it", async () => {
    const { group, old, pods } = await busy("shrunk", 1, { renewal: SOAK }, { instanceType: "m5.xlarge" });
    await group.run(1, { cpu: "2500m" }, "large");
    const large = await world.readyPods("large", 1);
    await smallerType(group);
    expect((await group.condition("UpToDate", "False", "Blocked", SLOWLY)).message).toContain(
      "would fit neither",
    );
    await group.settled(1);
    await world.runFor(48 * HOUR, 12 * HOUR);
    expect([launched(group), idsOf(group.instances()), uidsOf(await kube.list(PODS))]).toEqual([
      1,
      old,
      uidsOf([...pods, ...large]),
    ]);
  });

  test("get as many smaller machines as their pods need, before any is evicted", async () => {
    const spec = { autoscaling: { minSize: 1, maxSize: 4 }, renewal: SOAK };
    const { group, old } = await busy("split", 1, spec, { instanceType: "m5.xlarge" });
    await group.run(3);
    await world.readyPods(group.name, 3);
    await smallerType(group);
    await world.until(async () => (await states(group)).includes("Draining"), SLOWLY);
    expect(group.inService()).toHaveLength(4);
    await world.until(() => isReplaced(group, old), SLOWLY);
    await world.readyPods(group.name, 3);
    expect([launched(group), await group.desired()]).toEqual([3, 3]);
  });

  test("wait while another workload's pending pod would take the replacement, and not for their own", async () => {
    const spec = { autoscaling: { minSize: 1, maxSize: 1 }, renewal: SOAK };
    const { group, old } = await busy("crowded", 1, spec);
    const untilPending = (app) =>
      waitFor(async () => (await kube.list(PODS, { labelSelector: `app=${app}` })).some(isUnschedulable));
    await group.run(1, { cpu: "100m" }, "single");
    await group.run(1, {}, "other");
    await untilPending("other");
    await newVersion(group);
    expect((await group.condition("UpToDate", "False", "Blocked", SLOWLY)).message).toContain("pending pods");
    expect(launched(group)).toBe(0);

    await group.run(2);
    await untilPending(group.name);
    await group.run(0, {}, "other");
    await world.until(() => isReplaced(group, old), SLOWLY);
    await world.readyPods("single", 1);
    expect([launched(group), await readyCount(group.name)]).toEqual([1, 1]);
  });

  /** At its maxSize, with more pods than fit, under a budget that they leave short. */
  async function overloaded(name, beforeLoad = async (_) => {}) {
    const group = world.group(name);
    const spec = (maxSize) => ({ autoscaling: { minSize: 2, maxSize }, renewal: SOAK });
    await group.create({ size: 2, zones: ONE_ZONE }, spec(2));
    const old = idsOf(await group.settled(2));
    await group.run(6, { cpu: "600m" });
    await world.readyPods(name, 6);
    await world.apply(budget(name, { maxUnavailable: 1 }));
    await beforeLoad(group);
    await group.run(9, { cpu: "600m" });
    await waitFor(async () => (await kube.list(PODS)).filter(({ status }) => status.conditions).length === 9);
    await waitFor(async () => (await kube.list(BUDGETS))[0].status.expectedPods === 9);
    return { group, old, raise: () => group.declare(spec(3)) };
  }

  test("launch nothing while pending pods would leave a budget short, and go on once maxSize is raised", async () => {
    const { group, old, raise } = await overloaded("overloaded");
    await newVersion(group);
    await world.until(async () => (await group.status()).outdated === 2, SLOWLY);
    expect(await group.conditionNow("UpToDate")).toMatchObject({
      reason: "Blocked",
      message: expect.stringMatching(/budget default\/overloaded .* raise spec.autoscaling.maxSize/),
    });
    expect(launched(group)).toBe(0);
    await raise();
    await world.until(async () => (await states(group)).includes("Draining"), SLOWLY);
    expect(idsOf(group.inService())).toEqual(expect.arrayContaining(old));
    expect(await readyCount(group.name)).toBeGreaterThanOrEqual(8);
  });

  test("cordon no node where pending pods take the canary after all, and go on once the load falls", async () => {
    const { group } = await overloaded("overtaken", async (group) => {
      await newVersion(group);
      await world.until(() => launched(group) === 1, SLOWLY);
    });
    await world.until(async () => (await readyCount(group.name)) === 9);
    const blocked = await world.until(
      async () => {
        expect.soft(await states(group)).not.toContain("Draining");
        const condition = await group.conditionNow("UpToDate");
        return condition.reason === "Blocked" && condition;
      },
      { every: MINUTE / 2 },
    );
    expect(blocked.message).toContain("raise spec.autoscaling.maxSize");
    await world.runFor(HOUR, HOUR / 3);
    expect([await states(group), launched(group)]).toEqual([[], 1]);
    expect(await group.conditionNow("UpToDate")).toMatchObject({
      reason: "Blocked",
      message: expect.stringContaining("raise spec.autoscaling.maxSize"),
    });
    await group.run(2, { cpu: "600m" });
    await group.condition("UpToDate", "False", "Renewing", SLOWLY);
  });

  test("say at once, and from then on, that smaller machines need a higher maxSize", async () => {
    const spec = { autoscaling: { minSize: 1, maxSize: 1 }, renewal: SOAK };
    const { group } = await busy("capped", 1, spec, { instanceType: "m5.xlarge" });
    await group.run(2);
    await world.readyPods(group.name, 2);
    await smallerType(group);
    const fix = /would fit neither .*; raise spec.autoscaling.maxSize/;
    await world.until(async () => fix.test((await group.conditionNow("UpToDate")).message), SLOWLY);
    expect(await states(group)).toEqual(["Verifying"]);
    expect((await group.condition("UpToDate", "False", "Blocked", { every: MINUTE })).message).toMatch(fix);
  });

  test("launch nothing for a canary that gets a Spot notice while it soaks", async () => {
    const { group, old } = await busy("reclaimed", 1, { renewal: { soak: "1h" } });
    await newVersion(group);
    await world.until(async () => (await states(group)).includes("Soaking"), SLOWLY);
    const { id: instanceId, nodeName } = group.instances().find(({ id }) => !old.includes(id));
    const notice = { reason: "SpotInterruption", eventId: "spot", description: "", action: "drain" };
    await world.term.terminator.handle({ ...notice, nodeName, instanceId, forced: true });
    const seen = new Set();
    await world.until(async () => {
      for (const { id } of group.instances()) seen.add(id);
      return (await states(group)).length === 0;
    });
    expect([seen.size, idsOf(group.instances()), await group.desired()]).toEqual([2, old, 1]);
  });

  test("of a GCP group are replaced in their own zones", async () => {
    const zones = ["us-central1-a", "us-central1-b"];
    const declare = (provisioningModel) =>
      world.apply(
        nodeGroup("vms", {
          gcp: { project: "sandbox", zones, instanceTemplate: "workers", provisioningModel },
          replicas: 2,
          renewal: SOAK,
        }),
      );
    const group = world.group("vms");
    await declare("Standard");
    await world.until(async () => (await group.status()).ready === 2);
    await declare("Spot");
    await group.condition("UpToDate", "False", "Renewing");
    await group.condition("UpToDate", "True", undefined, SLOWLY);
    const nodes = await world.until(async () => (await group.nodes()).length === 2 && group.nodes());
    expect(nodes.map(({ spec }) => spec.providerID.split("/")[3]).sort()).toEqual(zones);
    expect((await group.status()).outdated).toBe(0);
  });
});

describe("a bad image", () => {
  async function expectHalt(group, old, cause) {
    const { message } = await group.condition("UpToDate", "False", "Halted", { every: MINUTE / 4 });
    expect(message).toMatch(cause);
    expect(idsOf(await group.settled(old.length))).toEqual(old);
    await world.runFor(2 * HOUR, HOUR / 2);
    expect([launched(group), await group.desired()]).toEqual([1, old.length]);
    expect(await group.conditionNow("Ready")).toMatchObject({ status: "False", reason: "Halted" });
    await world.until(async () =>
      (await group.nodes()).every(({ spec }) => !spec.unschedulable && !spec.taints),
    );
  }

  test("that never joins costs one machine, and no pod moves", async () => {
    const { group, old, pods } = await busy("no-join", 2, {
      autoscaling: { maxSize: 4 },
      renewal: { ...SOAK, maxSurge: 2 },
    });
    await newVersion(group, "sandbox-never-joins");
    await world.runFor(14 * MINUTE, 2 * MINUTE);
    await expectHalt(group, old, /never joined/);
    expect(uidsOf(await kube.list(PODS))).toEqual(uidsOf(pods));
  });

  test("that breaks a DaemonSet is caught before any eviction, and the halt outlasts a release", async () => {
    await world.apply(daemonSet("cni"));
    const { group, old, pods } = await busy("no-daemon", 2, { renewal: SOAK });
    await world.readyPods("cni", 2);
    await newVersion(group, NEVER_READY);
    await expectHalt(group, old, /pod default\/cni-/);
    world.stopController();
    expect((await world.nodetide(["release"])).stdout).toContain("Its roll stays halted: pod default/cni-");
    await world.restartController();
    await world.until(async () => (await group.status()).ledger);
    expect(await group.status()).toMatchObject({ ledger: { removals: [], renewal: { halted: {} } } });
    expect(uidsOf(await world.readyPods(group.name, 2))).toEqual(uidsOf(pods));
  });

  test("that breaks its pods gives them back, and the roll goes on once the template changes", async () => {
    const { group, old } = await busy("no-pods", 3, { renewal: { ...SOAK, maxSurge: 3 } });
    await newVersion(group, NEVER_READY);
    await world.until(async () => {
      expect.soft(await readyCount(group.name)).toBeGreaterThanOrEqual(2);
      return (await group.events("RenewalHalted")).length > 0;
    }, SLOWLY);
    await expectHalt(group, old, /did not become Ready/);
    await world.readyPods(group.name, 3);

    await newVersion(group);
    await world.until(() => isReplaced(group, old), SLOWLY);
    await group.condition("Ready", "True");
  });

  test("that a scale-up has launched goes first after a revert, with no soak", async () => {
    const { group, old } = await busy("reverted", 1, { renewal: { soak: "1h" } });
    await world.apply(daemonSet("cni"));
    await world.readyPods("cni", 1);
    await group.declare({ replicas: 1, renewal: { soak: "1h" }, disruption: { paused: true } });
    await newVersion(group, NEVER_READY);
    await world.runFor(MINUTE);
    await group.declare({ replicas: 2, renewal: { soak: "1h" }, disruption: { paused: true } });
    const [bad] = idsOf(await group.settled(2)).filter((id) => !old.includes(id));
    await group.condition("UpToDate", "False", "Halted", { every: 20 * MINUTE });

    await world.autoScaling.updateAutoScalingGroup({
      AutoScalingGroupName: group.name,
      LaunchTemplate: { LaunchTemplateName: group.name, Version: "1" },
    });
    await group.declare({ replicas: 2, renewal: { soak: "1h" } });
    const start = world.clock.now();
    await world.until(() => isReplaced(group, [bad]));
    expect(world.clock.now() - start).toBeLessThan(HOUR);
    expect(idsOf(await group.settled(2))).toContain(old[0]);
  });
});

describe("other reasons", () => {
  const sicken = async (nodeName) => {
    const lastTransitionTime = new Date(world.clock.now()).toISOString();
    const conditions = [{ type: "KernelDeadlock", status: "True", lastTransitionTime }];
    await world.kubectl(
      "patch",
      "node",
      nodeName,
      "--subresource=status",
      "-p",
      JSON.stringify({ status: { conditions } }),
    );
  };
  const NEVER = [{ start: "0 0 29 2 *", end: "1 0 29 2 *", timeZone: "Asia/Tokyo" }];

  test("a node past maxAge waits for its window", async () => {
    const renewal = { maxAge: "1h" };
    const { group, old } = await busy("aged", 1, { renewal, disruption: { windows: NEVER } });
    await world.runFor(HOUR / 2, HOUR / 2);
    expect(await group.conditionNow("UpToDate")).toMatchObject({ status: "True" });
    expect(
      (await group.condition("UpToDate", "False", "OutsideWindow", { every: HOUR / 4 })).message,
    ).toContain("00:00 Asia/Tokyo");
    await group.declare({
      replicas: 1,
      renewal,
      disruption: { windows: [{ start: "* * * * *", end: "0 0 29 2 *" }] },
    });
    await world.until(() => isReplaced(group, old));
  });

  test("a sick node is replaced outside any window, and many at once are only reported", async () => {
    const { group, machines } = await busy("sick", 3, {
      renewal: { unhealthyAfter: "10m" },
      disruption: { windows: NEVER },
    });
    await sicken(machines[0].nodeName);
    await world.runFor(8 * MINUTE, 4 * MINUTE);
    expect(launched(group)).toBe(0);
    await world.until(() => isReplaced(group, [machines[0].id]), SLOWLY);
    await group.settled(3);
    for (const { nodeName } of machines.slice(1)) await sicken(nodeName);
    expect((await group.condition("UpToDate", "False", "Blocked", { every: 5 * MINUTE })).message).toContain(
      "2 of 3 nodes are unhealthy",
    );
    expect(launched(group)).toBe(1);
  });

  test("the annotation replaces a protected node, in a group at its minimum that has no renewal", async () => {
    const { group, machines, old } = await busy("asked", 1, { autoscaling: { minSize: 1, maxSize: 1 } });
    await annotate(machines[0].nodeName, {
      [ANNOTATIONS.replace]: "",
      "karpenter.sh/do-not-disrupt": "true",
    });
    await world.until(() => isReplaced(group, old));
    await group.settled(1);
    await world.readyPods(group.name, 1);
  });

  test("a machine that was surplus serves as the replacement, with no launch", async () => {
    const { group, machines } = await busy("spare", 1, {});
    await group.declare({ replicas: 2 });
    await group.settled(2);
    world.stopController();
    await annotate(machines[0].nodeName, { [ANNOTATIONS.replace]: "true" });
    await group.declare({ replicas: 1 });
    const [spare] = idsOf(group.instances()).filter((id) => id !== machines[0].id);
    await world.restartController();
    await world.until(() => isReplaced(group, [machines[0].id]));
    expect(idsOf(await group.settled(1))).toEqual([spare]);
  });

  test("disruption.paused stops a scale-down and a roll, while a scale-up goes on", async () => {
    const spec = {
      autoscaling: { maxSize: 5, scaleDownAfter: "1m" },
      renewal: SOAK,
      disruption: { paused: true },
    };
    const { group, old } = await busy("incident", 2, spec);
    await newVersion(group);
    await group.run(3);
    await group.settled(3);
    await group.run(1);
    await world.runFor(HOUR, HOUR / 4);
    expect([group.instances().length, idsOf(group.instances())]).toEqual([3, expect.arrayContaining(old)]);
    expect(await group.conditionNow("DisruptionAllowed")).toMatchObject({
      status: "False",
      reason: "Paused",
    });
  });
});

test.each([
  [{ renewal: { maxSurge: 0 } }, /spec.renewal.maxSurge/],
  [{ renewal: { maxSurge: "25" } }, /spec.renewal.maxSurge/],
  [{ renewal: { maxAge: "30d" } }, /spec.renewal.maxAge.*duration/],
  [{ renewal: {}, replicas: undefined }, /renewal needs replicas/],
  [
    { disruption: { windows: [{ start: "0 25 * * *", end: "0 1 * * *" }] } },
    /windows\[0\].start.*five cron fields/,
  ],
  [{ disruption: { windows: [{ start: "0 0 * * *", end: "0 0 1 * * *" }] } }, /windows\[0\].end/],
  [
    { disruption: { windows: [{ start: "0 0 * * *", end: "0 1 * * *", timeZone: "Europe/Berlim" }] } },
    /windows\[0\].timeZone/,
  ],
])("the API server refuses %j, and names the field", async (spec, message) => {
  await expect(world.group("refused").declare({ replicas: 1, ...spec })).rejects.toThrow(message);
});
