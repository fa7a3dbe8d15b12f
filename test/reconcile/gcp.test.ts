import { describe, expect, test } from "vitest";
import { PREEMPTION_NOTICE } from "../../src/api/gce-marks.ts";
import { NAMESPACES, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { Compute } from "../../src/providers/gcp/client/compute.ts";
import { StoppedVms } from "../../src/providers/gcp/vms/stopped-vms.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { computeAs, SPOT } from "../support/compute.ts";
import { gcpGroup, watchGcpGroups, ZONES } from "../support/gcp-groups.ts";
import { CONTROLLER, waitFor } from "../support/sandbox.ts";
import { deployment, useWorld } from "../support/world.ts";

const world = await useWorld();
const { gcp, kube, apply, until } = world;
const { vmsOf, insertsOf, isSettled } = watchGcpGroups(world);
const compute = computeAs(gcp);
const [A, B] = ZONES;
const C = "us-central1-c";
const SLOWLY = { every: 10 * SECOND };

const settled = (group, size, former = [], pace?) => until(() => isSettled(group, size, former), pace);
const zoneOf = (vm) => vm.zone.split("/").at(-1);
const zonesOf = (group) => vmsOf(group).map(zoneOf).sort();
const vmNamed = (name) => gcp.instances().find((vm) => vm.name === name);
const inGroup = (name) => ({ nodeSelector: { "nodetide.io/node-group": name } });
const failing = (group, type, reason?) => world.group(group).condition(type, "False", reason);
const calls = (action, since) =>
  gcp.calls
    .slice(since)
    .filter((call) => call.caller === CONTROLLER && call.action === `compute.instances.${action}`);
const running = (app, count) =>
  until(async () => {
    const pods = await kube.list(PODS, { labelSelector: `app=${app}` });
    expect(pods.map(({ status }) => status.phase)).toEqual(Array(count).fill("Running"));
    return pods;
  });

const ELSEWHERE = { items: [{ key: "startup-script", value: "sandbox-never-joins" }] };
const labelsOf = (group, more = {}) => ({
  "nodetide-cluster": "sandbox",
  "nodetide-group": group,
  "nodetide-template": "workers",
  ...more,
});

describe("ownership", () => {
  test("a twin cluster's VMs outlive a group of their name, its restored ledger and its deletion", async () => {
    const twins = {
      "twin-000000000a": labelsOf("twin"),
      "twin-000000000b": labelsOf("twin", { "nodetide-cluster-uid": "another" }),
    };
    for (const [name, labels] of Object.entries(twins))
      await compute.insert({ name, labels, metadata: ELSEWHERE });
    await apply(gcpGroup("twin", { replicas: 1 }, { deletionPolicy: "Delete" }));
    const names = Object.keys(twins);
    const at = world.clock.now();
    const ledger = {
      version: 1,
      target: 1,
      removals: names.map((id) => ({ id, reason: "Failed", why: "", since: at, step: "sent", extra: false })),
      gcp: { deletions: names.map((name) => ({ name, zone: A, requestId: crypto.randomUUID(), at })) },
    };
    await kube.patch(NODE_GROUPS, "twin", { status: { ledger } }, { subresource: "status" });
    await world.runFor(20 * MINUTE, 2 * MINUTE);
    const { message } = await failing("twin", "VmsAdopted");
    expect(names.map((name) => message.includes(name))).toEqual([true, false]);
    await world.group("twin").condition("Ready", "True");
    expect(insertsOf("twin")).toHaveLength(1);

    await kube.delete(NODE_GROUPS, "twin");
    await until(async () => !(await kube.get(NODE_GROUPS, "twin")));
    expect(vmsOf("twin").map(({ name, status }) => [name, status])).toEqual(
      names.map((name) => [name, "RUNNING"]),
    );
  });

  test("VMs without the cluster's UID are adopted through their Nodes, and survive a change of its name", async () => {
    const names = ["a", "b", "c", "d"].map((letter) => `old-000000000${letter}`);
    for (const name of names) await compute.insert({ name, labels: labelsOf("old"), scheduling: SPOT });
    await until(async () => (await kube.list(NODES)).length === 4);
    await apply(gcpGroup("old", { replicas: 4, paused: true }));
    await until(async () => (await world.group("old").nodes()).length === 4);
    expect(vmNamed(names[0]).labels).toEqual(labelsOf("old"));

    await world.restartController({ clusterName: "renamed" });
    await apply(gcpGroup("old", { replicas: 4, paused: false }));
    const { uid } = (await kube.get(NAMESPACES, "kube-system")).metadata;
    await until(() => vmsOf("old").every(({ labels }) => labels["nodetide-cluster-uid"] === uid));
    await world.restartController({ clusterName: "again" });
    await world.runFor(2 * MINUTE);
    expect(await settled("old", 4)).toEqual(names);
    expect(insertsOf("old")).toEqual([]);
  });
});

describe("removal", () => {
  test("a VM that is still joining goes with its group", async () => {
    await compute.addTemplate("slow", { metadata: ELSEWHERE });
    await apply(gcpGroup("brief", { replicas: 1 }, { instanceTemplate: "slow", deletionPolicy: "Delete" }));
    await until(() => vmsOf("brief")[0]?.status === "RUNNING");
    const deletedAt = world.clock.now();
    await kube.delete(NODE_GROUPS, "brief");
    await until(async () => !(await kube.get(NODE_GROUPS, "brief")));
    expect(vmsOf("brief")).toEqual([]);
    expect(world.clock.now() - deletedAt).toBeLessThan(5 * MINUTE);
  });

  test("a template that is made again outdates its VMs, which then go first though they are busy", async () => {
    await compute.addTemplate("remade", {});
    const declare = (replicas) => apply(gcpGroup("rolled", { replicas }, { instanceTemplate: "remade" }));
    await declare(2);
    const old = await settled("rolled", 2);
    await apply(deployment("rolled", { replicas: 2, cpu: "1200m", ...inGroup("rolled") }));
    await running("rolled", 2);
    await compute.call("DELETE", "global/instanceTemplates/remade");
    await compute.addTemplate("remade", { labels: { edition: "2" } });
    await declare(4);
    await settled("rolled", 4);
    await declare(2);
    await settled("rolled", 2, old);
    expect(vmsOf("rolled").map(({ labels }) => labels.edition)).toEqual(["2", "2"]);
  });
});

describe("one bad zone", () => {
  const INSERT = "compute.instances.create";
  test.for([
    ["lacks the machine type", { zonesLacking: { "e2-": [A] } }, "does not offer e2-standard-2"],
    ["cannot be reached", { unreachableZones: [A] }, "cannot be read"],
    ["has no capacity", { stockOuts: [{ zone: A, code: "INSUFFICIENT_CAPACITY" }] }, "INSUFFICIENT_CAPACITY"],
    ["answers no insert", { zoneFaults: [{ zone: A, action: INSERT, kind: "serverError" }] }, "unavailable"],
    ["fails every operation", { zoneFaults: [{ zone: A, kind: "failedOperation" }] }, "INTERNAL_ERROR"],
    ["does not exist", {}, "Unknown zone", "us-central1-z"],
  ])("that %s is reported and skipped", async ([title, settings, words, zone = A]) => {
    const name = title.replaceAll(" ", "-");
    Object.assign(gcp.settings, settings);
    await apply(gcpGroup(name, { replicas: 2 }, { zones: [zone, B] }));
    const { message } = await failing(name, "ZonesUsable");
    expect(message).toMatch(new RegExp(`^${zone} .*${words}`));
    await settled(name, 2);
    expect(zonesOf(name)).toEqual([B, B]);
    expect(await world.group(name).conditionNow("Ready")).toMatchObject({ status: "True" });
    expect((await world.group(name).status()).ledger.backoff).toBeUndefined();
  });

  test("that answers again is not asked for a VM whose place another has taken", async () => {
    gcp.settings.zoneFaults = [{ zone: A, action: INSERT, kind: "serverError" }];
    await apply(gcpGroup("back", { replicas: 1 }));
    await until(async () => (await world.group("back").status()).ledger?.gcp?.launches?.[0]?.trouble);
    Object.assign(gcp.settings, { zoneFaults: [], unreachableZones: [A] });
    await until(() => zonesOf("back")[0] === B);
    const since = gcp.calls.length;
    gcp.settings.unreachableZones = [];
    await world.runFor(20 * SECOND, 5 * SECOND);
    await settled("back", 1, [], SLOWLY);
    expect([calls("create", since), zonesOf("back")]).toEqual([[], [B]]);
  });

  test("whose VMs never join is passed over in the next round", async () => {
    gcp.settings.zoneFaults = [{ zone: A, kind: "neverJoins" }];
    await apply(gcpGroup("cut", { replicas: 1 }));
    await until(() => zonesOf("cut")[0] === B, { every: MINUTE });
    await settled("cut", 1);
    expect(insertsOf("cut")).toHaveLength(2);
  });

  test("is not what a bad template shows: its canary's zone is used again once it is fixed", async () => {
    await compute.addTemplate("broken", { metadata: ELSEWHERE });
    await compute.addTemplate("mended", {});
    const declare = (instanceTemplate) =>
      apply(gcpGroup("blamed", { replicas: 1, renewal: { soak: "1s" } }, { instanceTemplate }));
    await declare("workers");
    const old = await settled("blamed", 1);
    await declare("broken");
    await world.group("blamed").condition("UpToDate", "False", "Halted", { every: 2 * MINUTE });
    await failing("blamed", "ZonesUsable", "LaunchFailed");
    await declare("mended");
    await settled("blamed", 1, old, SLOWLY);
    expect(zonesOf("blamed")).toEqual([A]);
    expect(await world.group("blamed").conditionNow("ZonesUsable")).toMatchObject({ status: "True" });
  });

  test("keeps its VMs, while pods go to another zone, or another group", async () => {
    const autoscaled = (priority) => ({ autoscaling: { minSize: priority, maxSize: 5, priority } });
    await apply(gcpGroup("only-a", autoscaled(1), { zones: [A] }), gcpGroup("any", autoscaled(0)));
    const kept = await settled("only-a", 1);
    gcp.settings.unreachableZones = [A];
    await failing("only-a", "Ready", "Retrying");
    await apply(deployment("homeless", { replicas: 2, cpu: "1200m" }));
    await running("homeless", 2);
    expect(zonesOf("any")).toEqual([B]);
    gcp.settings.unreachableZones = [];
    await world.group("only-a").condition("Ready", "True");
    expect(await settled("only-a", 1)).toEqual(kept);
    expect(insertsOf("only-a")).toHaveLength(1);
  });
});

describe("launching", () => {
  test("a full subnet, a machine type that no zone offers and a clash of models each say so", async () => {
    gcp.settings.subnetAddresses = 0;
    const scheduling = {
      provisioningModel: "FLEX_START",
      onHostMaintenance: "TERMINATE",
      instanceTerminationAction: "DELETE",
      maxRunDuration: { seconds: "86400" },
    };
    await compute.addTemplate("flex", { machineType: "g2-standard-4", scheduling });
    await compute.addTemplate("arm", { machineType: "t2a-standard-2" });
    await apply(
      gcpGroup("crowded", { replicas: 1 }),
      gcpGroup("nowhere", { replicas: 1 }, { instanceTemplate: "arm", zones: [C] }),
      gcpGroup("flex", { replicas: 1 }, { instanceTemplate: "flex" }),
    );
    const { message } = await failing("crowded", "CanLaunch", "SubnetFull");
    expect(message).toMatch(/^The subnet is full/);
    expect(insertsOf("crowded")).toHaveLength(1);
    await failing("nowhere", "TemplateFound", "NoMachineType");
    await failing("flex", "TemplateFound", "ModelConflict");
    expect([...insertsOf("nowhere"), ...insertsOf("flex")]).toEqual([]);

    gcp.settings.subnetAddresses = undefined;
    await kube.patch(NODE_GROUPS, "flex", { spec: { gcp: { provisioningModel: "Standard" } } });
    const [name] = await settled("flex", 1);
    expect(vmNamed(name).scheduling).toMatchObject(scheduling);
  });

  test("a misspelt machine type is blamed on no zone", async () => {
    gcp.settings.zonesLacking = { "e2-": [A] };
    const lists = { alone: ["e2-standrad-2"], beside: ["e2-standard-4", "e2-standrad-2"] };
    for (const [name, machineTypes] of Object.entries(lists)) {
      await apply(gcpGroup(name, { replicas: 0 }, { machineTypes }));
      const { message } = await failing(name, "Ready", "NoMachineType");
      expect(message).toContain("offers e2-standrad-2. Correct spec.gcp.machineTypes");
      const { conditions } = await world.group(name).status();
      expect(JSON.stringify(conditions)).not.toMatch(/Remove it|Change them/);
    }
  });

  test("groups share their listings, and once throttled wait for the next minute", async () => {
    for (const index of [1, 2, 3, 4, 5])
      await apply(gcpGroup(`many-${index}`, { replicas: 0 }, { zones: [A, B, C] }));
    await world.runFor(10 * SECOND, 5 * SECOND);
    await world.clock.advance(5 * SECOND);
    let since = gcp.calls.length;
    await world.step();
    expect(calls("list", since)).toHaveLength(3);

    since = gcp.calls.length;
    gcp.settings.callsPerMinute = { "compute.instances.list": 0 };
    await world.runFor(MINUTE, 5 * SECOND);
    const times = calls("list", since).map(({ at }) => Math.floor(at / MINUTE));
    expect(times.length).toBeGreaterThan(0);
    expect(times.length).toBeLessThanOrEqual(3 * new Set(times).size);
    gcp.settings.callsPerMinute = {};
    await world.group("many-1").condition("Ready", "True", undefined, SLOWLY);
  });

  test("an empty group knows its region, and follows a template that is made again larger", async () => {
    await compute.addTemplate("growing", {});
    await apply(gcpGroup("empty", { autoscaling: { maxSize: 2 } }, { instanceTemplate: "growing" }));
    await until(async () => (await world.group("empty").status()).templates?.length === 2);
    await compute.call("DELETE", "global/instanceTemplates/growing");
    await compute.addTemplate("growing", { machineType: "e2-standard-8" });
    await apply(
      deployment("large", { cpu: "6", nodeSelector: { "topology.kubernetes.io/region": "us-central1" } }),
    );
    await running("large", 1);
    expect(vmsOf("empty")).toHaveLength(1);
  });
});

describe("losing a VM", () => {
  test.for([
    ["honoured", "120s"],
    ["refused", undefined],
    ["fails", undefined],
    ["ignored", undefined],
  ])("where the longer notice is %s, the Node is told %s", async ([longNotice, told]) => {
    gcp.settings.longNotice = longNotice;
    await apply(gcpGroup(longNotice, { replicas: 1 }, { zones: [A] }));
    const [name] = await settled(longNotice, 1);
    await world.step();
    expect((await kube.get(NODES, name)).metadata.annotations[PREEMPTION_NOTICE]).toBe(told);
    expect((await world.group(longNotice).status()).ledger.backoff).toBeUndefined();
  });

  test("VMs with a maxRunDuration are replaced and drained before it ends", async () => {
    const scheduling = { maxRunDuration: { seconds: "3600" }, instanceTerminationAction: "DELETE" };
    await compute.addTemplate("hourly", { scheduling });
    await apply(gcpGroup("hourly", { replicas: 2 }, { instanceTemplate: "hourly" }));
    const old = await settled("hourly", 2);
    const endsAt = Date.parse(vmNamed(old[0]).lastStartTimestamp) + 60 * MINUTE;
    await apply(deployment("hourly", { replicas: 2, cpu: "1200m", ...inGroup("hourly") }));
    await running("hourly", 2);
    await world.runFor(endsAt - 22 * MINUTE - world.clock.now(), 5 * MINUTE);
    expect(insertsOf("hourly")).toHaveLength(2);
    const since = gcp.calls.length;
    await settled("hourly", 2, old, SLOWLY);
    expect(calls("delete", since).map(({ at }) => at < endsAt)).toEqual([true, true]);
    expect(calls("create", since)[0].at).toBeLessThan(calls("delete", since)[0].at);
    expect(insertsOf("hourly")).toHaveLength(4);
  });

  test("at a terminationTime, VMs are drained and none is launched to share their end", async () => {
    const endsAt = world.clock.now() + 30 * MINUTE;
    const scheduling = {
      terminationTime: new Date(endsAt).toISOString(),
      instanceTerminationAction: "DELETE",
    };
    await compute.addTemplate("dated", { scheduling });
    await apply(
      gcpGroup("dated", { replicas: 1 }, { instanceTemplate: "dated" }),
      deployment("dated", inGroup("dated")),
    );
    await running("dated", 1);
    await world.runFor(endsAt - 9 * MINUTE - world.clock.now(), 3 * MINUTE);
    const since = gcp.calls.length;
    await until(() => vmsOf("dated").length === 0, SLOWLY);
    expect(calls("delete", since).map(({ at }) => at < endsAt)).toEqual([true]);
    expect((await failing("dated", "Sized", "CannotGrow")).message).toContain("terminationTime");
    expect(insertsOf("dated")).toHaveLength(1);
  });

  test("the Node of a VM in no group is out of service while the VM is off, and only then", async () => {
    await compute.insert({ name: "loner" });
    await until(async () => (await kube.get(NODES, "loner")) !== undefined);
    const stoppedVms = new StoppedVms(
      world.term,
      new Compute(world.term.access, gcp.env.NODETIDE_GCP_ENDPOINT),
    );
    const isOut = async () => {
      await world.step();
      await stoppedVms.check("loner");
      return (
        (await kube.get(NODES, "loner")).spec.taints?.some(({ key }) => key.endsWith("out-of-service")) ??
        false
      );
    };
    gcp.settings.shutdownSeconds = 3600;
    await compute.stop("loner");
    await world.host.find("loner").kubelet.stop();
    const conditions = [{ type: "Ready", status: "False", reason: "KubeletNotReady" }];
    await kube.patch(NODES, "loner", { status: { conditions } }, { subresource: "status" });
    expect(await isOut()).toBe(false);
    await world.clock.advance(3610 * SECOND);
    await waitFor(isOut);
    await compute.call("POST", `zones/${A}/instances/loner/start`);
    await waitFor(async () => !(await isOut()));
  });
});
