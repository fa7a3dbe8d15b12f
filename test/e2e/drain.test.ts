import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { ANNOTATIONS, LABELS, MACHINE_OFF_TAINT, TAINTS } from "../../src/api/marks.ts";
import { hasLiveWorkload } from "../../src/api/pods.ts";
import { noticesOn } from "../../src/api/termination.ts";
import { KubeClient } from "../../src/kube/client.ts";
import { EventRecorder } from "../../src/kube/events.ts";
import { Informer } from "../../src/kube/informer.ts";
import { BUDGETS, EVENTS, NODES, objectPath, PODS } from "../../src/kube/resources.ts";
import { silentLog as log } from "../../src/runtime/log.ts";
import { childController } from "../../src/runtime/signals.ts";
import { HOUR } from "../../src/runtime/time.ts";
import { removeMarks } from "../../src/termination/marks.ts";
import { PodLists } from "../../src/termination/pod-lists.ts";
import { drainSettings } from "../../src/termination/settings.ts";
import { prepareTerminator } from "../../src/termination/setup.ts";
import { TestClock } from "../support/clock.ts";
import { budget, daemonSet, deployment, pod, retry, useCluster, waitFor } from "../support/cluster.ts";
import { followDrains } from "../support/drains.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const cluster = await useCluster();
const { kube } = cluster;
const receiver = await startReceiver();
afterAll(receiver.close);

const defaults = Object.fromEntries(Object.entries(drainSettings).map(([key, each]) => [key, each.default]));
async function terminatorWith(values = {}, parts = {}) {
  const make = await prepareTerminator({ ...defaults, webhookUrl: receiver.url, ...values }, log, undefined);
  const events = new EventRecorder(kube, "test", log);
  return make({ owner: "controller", kube, events, signal: cluster.signal, ...parts });
}

/** A node called `name`. With `blocked`, its one pod has a budget that allows nothing. */
async function setUp(name, { blocked = false, ...podOptions } = {}) {
  const { machine, kubelet } = await cluster.addNode({ nodeName: name, labels: { case: name } });
  await cluster.apply(
    pod(name, { nodeName: name, ...podOptions }),
    ...(blocked ? [budget(name, { minAvailable: 1 })] : []),
  );
  await cluster.readyPods(name, 1);
  const about = { nodeName: name, instanceId: machine.id, description: "A test", action: "drain" };
  return {
    kubelet,
    spot: (more = {}) => ({ ...about, reason: "SpotInterruption", eventId: "spot", forced: true, ...more }),
    rebalance: (more = {}) => ({
      ...about,
      reason: "Rebalance",
      eventId: "rebalance",
      forced: false,
      ...more,
    }),
    scaleDown: (more = {}) => ({ ...about, reason: "ScaleDown", eventId: "scale", forced: false, ...more }),
  };
}

const TOLERANT = { tolerations: [{ operator: "Exists" }] };
const ref = (name) => ({ name, namespace: "default" });
const { nodeOf, taintKeys, podNames, cordoned, emptied } = followDrains(cluster);
/** Those that nobody has asked to leave. */
const staying = async (name) =>
  (await cluster.podsOn(name)).flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : metadata.name));
const eventOn = (name, reason) =>
  waitFor(async () => {
    const fieldSelector = `involvedObject.kind=Node,involvedObject.name=${name},reason=${reason}`;
    return (await kube.list(EVENTS, { fieldSelector }))[0];
  });
const offer = (name, replacement) =>
  kube.patch(NODES, name, {
    metadata: { annotations: { [ANNOTATIONS.replacement]: JSON.stringify({ v: 1, ...replacement }) } },
  });
async function expectUnmarked(name) {
  await retry(async () => expect(await taintKeys(name)).toEqual([]));
  const node = await nodeOf(name);
  expect([node.spec.unschedulable, noticesOn(node)]).toEqual([undefined, []]);
}

describe.concurrent("a drain", () => {
  test("evicts a pod again if it stays after an answer of not found", async () => {
    const { rebalance } = await setUp("not-found");
    let misled = 0;
    class Misleading extends KubeClient {
      request(call) {
        if (!call.path.endsWith("/eviction") || misled++ > 0) return super.request(call);
        return super.request({ method: "GET", path: objectPath(BUDGETS, ref("just-deleted")) });
      }
    }
    const terminator = await terminatorWith({}, { kube: new Misleading(cluster.controlPlane.connection()) });
    expect(await terminator.handle(rebalance())).toMatchObject({ result: "drained" });
    expect(misled).toBeGreaterThan(1);
  });

  test("spares DaemonSet pods, mirror pods and its own, and finishes once the rest have stopped", async () => {
    const { spot } = await setUp("spares", { stopSeconds: 1 });
    await cluster.apply(
      daemonSet("daemon", { nodeSelector: { case: "spares" } }),
      pod("mirror", { nodeName: "spares", annotations: { "kubernetes.io/config.mirror": "x" } }),
      pod("own", { nodeName: "spares" }),
    );
    await cluster.readyPods("daemon", 1);
    const terminator = await terminatorWith({ podName: "own", podNamespace: "default" });
    let atFinish;
    const finish = async () => (atFinish = await podNames("spares"));
    expect(await terminator.handle(spot(), { finish })).toMatchObject({ result: "drained" });
    expect(atFinish).toEqual([expect.stringMatching(/^daemon-/), "mirror", "own"]);
  });

  test("moves its own pod for a scale-down", async () => {
    const { scaleDown } = await setUp("self");
    await (await terminatorWith({ podName: "self", podNamespace: "default" })).handle(scaleDown());
    expect(await podNames("self")).toEqual([]);
  });

  test("outlasts its grace period under a budget, says what blocks it, and notifies and finishes once", async () => {
    const { spot } = await setUp("late", { blocked: true });
    const terminator = await terminatorWith({ nodeTerminationGracePeriod: 1, deleteBlockedPods: true });
    let finished = 0;
    const repeats = [1, 2].map(() => terminator.handle(spot(), { finish: async () => finished++ }));
    expect((await eventOn("late", "DrainBlocked")).message).toMatch(/default\/late .*budget late/);
    await waitFor(() => receiver.about("late").length > 0);
    expect(await podNames("late")).toEqual(["late"]);

    await kube.patch(BUDGETS, ref("late"), { spec: { minAvailable: 0 } });
    await Promise.all(repeats);
    await terminator.flush();
    expect([await podNames("late"), finished, receiver.about("late").length]).toEqual([[], 1, 1]);
  });

  test("is tightened by a later notice, which deletes the blocked pod in time", async () => {
    const { spot, rebalance } = await setUp("tight", { blocked: true, graceSeconds: 1 });
    const terminator = await terminatorWith({ deleteBlockedPods: true });
    const voluntary = terminator.handle(rebalance({ deadline: Date.now() }));
    await eventOn("tight", "DrainBlocked");
    expect(await podNames("tight")).toEqual(["tight"]);

    const deadline = Date.now() + 8000;
    await Promise.all([voluntary, terminator.handle(spot({ deadline }))]);
    expect(Date.now()).toBeGreaterThanOrEqual(deadline - 6000);
    expect((await eventOn("tight", "BlockedPodDeleted")).message).toContain("default/tight");
  });

  test("that is voluntary is rolled back when its time is up", async () => {
    const { scaleDown } = await setUp("rollback", { blocked: true });
    const terminator = await terminatorWith({ deleteBlockedPods: true });
    const finish = () => Promise.reject(new Error("The machine must stay"));
    expect(await terminator.handle(scaleDown({ giveUpAt: Date.now() + 2000 }), { finish })).toMatchObject({
      result: "abandoned",
    });
    await expectUnmarked("rollback");
    expect(await podNames("rollback")).toEqual(["rollback"]);
  });

  test("is undone by a veto of a pod that binds late", async () => {
    const { scaleDown } = await setUp("veto", { stopSeconds: 1 });
    const veto = async (pods) => {
      expect(await taintKeys("veto")).toContain(TAINTS.retiring);
      if (pods.some(({ metadata }) => metadata.name === "precious")) return "Not that one";
      await cluster.apply(pod("precious", { nodeName: "veto" }));
    };
    const outcome = await (await terminatorWith()).handle(scaleDown(), { veto });
    expect(outcome).toEqual({ result: "abandoned", why: "Not that one" });
    await expectUnmarked("veto");
    expect(await podNames("veto")).toContain("precious");
  });

  test("evicts a pod that tolerates every taint once, and finishes without its successor", async () => {
    const { scaleDown } = await setUp("boomerang", { stopSeconds: 2 });
    await cluster.apply(deployment("back", { nodeSelector: { case: "boomerang" }, spec: TOLERANT }));
    const [first] = await cluster.readyPods("back", 1);
    const terminator = await terminatorWith();
    const veto = (pods) =>
      pods.some(({ metadata }) => /^back/.test(metadata.name) && metadata.uid !== first.metadata.uid) &&
      "New";
    const drain = () => terminator.handle(scaleDown({ giveUpAt: Date.now() + HOUR }), { veto });
    expect(await drain()).toMatchObject({ result: "drained" });
    const [second] = await cluster.readyPods("back", 1);
    expect(await drain()).toMatchObject({ result: "drained" });
    expect(await staying("boomerang")).toEqual([second.metadata.name]);
    expect(second.metadata.uid).not.toBe(first.metadata.uid);
    const node = await nodeOf("boomerang");
    const other = { metadata: {}, status: { phase: "Running" } };
    expect([[second], [second, other]].map((pods) => hasLiveWorkload(pods, Date.now(), node))).toEqual([
      false,
      true,
    ]);
  });

  test("ends although a pod that names the node keeps coming back", async () => {
    const { spot } = await setUp("pinned");
    await cluster.apply(deployment("pin", { nodeName: "pinned", stopSeconds: 0.5 }));
    await cluster.readyPods("pin", 1);
    expect(await (await terminatorWith()).handle(spot())).toMatchObject({ result: "drained" });
  });

  test("keeps a node to which more pods could return than their budget can lose", async () => {
    const { scaleDown } = await setUp("twins");
    await cluster.apply(
      deployment("twin", { replicas: 2, nodeSelector: { case: "twins" }, spec: TOLERANT }),
      budget("twin", { maxUnavailable: 1 }),
    );
    await cluster.readyPods("twin", 2);
    const before = await staying("twins");
    const { why } = await (await terminatorWith()).handle(scaleDown({ giveUpAt: Date.now() + HOUR }));
    expect(why).toMatch(/2 pods under the disruption budget default\/twin tolerate the cordon/);
    expect(await staying("twins")).toEqual(before);
  });

  test("stops applications, then critical pods, then the DaemonSet pods that ask for it", async () => {
    const { spot } = await setUp("stages", { stopSeconds: 1 });
    const annotations = { "cluster-autoscaler.kubernetes.io/enable-ds-eviction": "true" };
    const spec = { priorityClassName: "system-node-critical" };
    await cluster.apply(
      pod("vital", { nodeName: "stages", spec, stopSeconds: 1 }),
      daemonSet("shipper", {
        nodeSelector: { case: "stages" },
        annotations,
        spec: TOLERANT,
        preStopSeconds: 1,
      }),
    );
    const [[shipper]] = await Promise.all([cluster.readyPods("shipper", 1), cluster.readyPods("vital", 1)]);
    const life = childController(cluster.signal);
    const pods = new Informer(kube, PODS, { log, fieldSelector: "spec.nodeName=stages" });
    void pods.run(life.signal);
    await pods.ready;
    const story = new Set();
    pods.onChange((now, before) => {
      if (!now || now.metadata.deletionTimestamp)
        story.add(`${(now ?? before).metadata.name} ${now ? "stops" : "left"}`);
    });
    await (await terminatorWith()).handle(spot());
    expect(await podNames("stages")).not.toContain(shipper.metadata.name);
    const expected = ["stages", "vital", shipper.metadata.name].flatMap((name) => [
      `${name} stops`,
      `${name} left`,
    ]);
    await retry(() => expect([...story]).toEqual(expected));
    life.abort();
  });

  test("that is voluntary disturbs nothing while one budget refuses, until a notice comes", async () => {
    const { scaleDown, spot } = await setUp("gated", { blocked: true });
    const others = ["free", "willing"];
    await cluster.apply(
      ...others.map((name) => pod(name, { nodeName: "gated" })),
      budget("willing", { minAvailable: 0 }),
    );
    await Promise.all(others.map((name) => cluster.readyPods(name, 1)));
    const clock = new TestClock();
    const terminator = await terminatorWith({}, { clock });
    const outcome = terminator.handle(scaleDown({ giveUpAt: clock.now() + HOUR }));
    await eventOn("gated", "DrainBlocked");
    await clock.advance(HOUR);
    expect(await outcome).toMatchObject({
      result: "abandoned",
      why: expect.stringContaining("default/gated"),
    });
    expect(await staying("gated")).toEqual(["free", "gated", "willing"]);

    void terminator.handle(scaleDown({ giveUpAt: clock.now() + HOUR })).catch(() => {});
    await cordoned("gated");
    void terminator.handle(spot()).catch(() => {});
    await retry(async () => expect(await staying("gated")).toEqual(["gated"]));
  });

  test("that is voluntary waits out a grace period longer than its time, and a delay-deletion annotation", async () => {
    const { scaleDown } = await setUp("slow", { graceSeconds: 3600, stopSeconds: 3600 });
    await cluster.apply(budget("slow", { minAvailable: 0 }));
    const annotate = (value) =>
      kube.patch(NODES, "slow", {
        metadata: { annotations: { "delay-deletion.cluster-autoscaler.kubernetes.io/logs": value } },
      });
    await annotate("true");
    const clock = new TestClock();
    let atFinish;
    const finish = async () => (atFinish = Object.keys((await nodeOf("slow")).metadata.annotations));
    const outcome = (await terminatorWith({}, { clock })).handle(
      scaleDown({ giveUpAt: clock.now() + 600_000 }),
      { finish },
    );
    await waitFor(async () => (await staying("slow")).length === 0, { intervalMs: 500 });
    await clock.advance(HOUR / 2);
    await kube.delete(PODS, ref("slow"), { gracePeriodSeconds: 0 });
    await waitFor(async () => (await podNames("slow")).length === 0);
    await annotate(null);
    expect(await outcome).toMatchObject({ result: "drained" });
    expect(atFinish.join()).not.toContain("delay-deletion");
  });

  for (const [name, end] of Object.entries({
    swept: async () => {
      await kube.update(NODES, "swept", ({ spec }) => ({
        spec: { taints: [...spec.taints, MACHINE_OFF_TAINT] },
      }));
      await kube.delete(PODS, ref("swept"), { gracePeriodSeconds: 0 });
    },
    deleted: () => kube.delete(NODES, "deleted"),
  })) {
    test(`has failed when its machine ends with a pod blocked, and the Node is ${name}`, async () => {
      const { spot, kubelet } = await setUp(name, { blocked: true });
      const terminator = await terminatorWith({ emitKubernetesEvents: true });
      const outcome = terminator.handle(spot({ reason: "Lifecycle" }));
      await eventOn(name, "DrainBlocked");
      await kubelet.stop();
      await end();
      expect(await outcome).toMatchObject({ result: "failed" });
      expect((await eventOn(name, "DrainFailed")).message).toContain(`Pod default/${name} cannot be evicted`);
      expect(
        await kube.list(EVENTS, { fieldSelector: `involvedObject.name=${name},reason=CordonAndDrain` }),
      ).toEqual([]);
    });
  }

  describe("of the agent's, whose machine ends before it is recorded as done,", () => {
    /** As when the agent learns that Auto Scaling is terminating its machine. */
    function recordAsAgent({ nodeName, instanceId, reason }) {
      const notice = { reason, eventId: "e", action: "drain", forced: true, since: new Date().toISOString() };
      const record = JSON.stringify({ v: 1, instanceId, cordoned: true, notices: [notice] });
      return kube.patch(NODES, nodeName, {
        metadata: { annotations: { [ANNOTATIONS.agentRecord]: record } },
      });
    }
    const switchOff = (name) =>
      kube.update(NODES, name, ({ spec }) => ({
        spec: { taints: [...(spec.taints ?? []), MACHINE_OFF_TAINT] },
      }));

    test.for([
      ["has not failed if an earlier drain emptied the node", "echoed", "drained"],
      ["has failed if its pods went with the machine", "unseen", "failed"],
    ])("%s", async ([, name, result]) => {
      const { spot } = await setUp(name);
      const terminator = await terminatorWith();
      if (result === "drained") await terminator.handle(spot());
      await switchOff(name);
      await kube.delete(PODS, ref(name), { gracePeriodSeconds: 0 });
      const node = await recordAsAgent(spot({ reason: "Lifecycle" }));
      expect(await terminator.adopt(node)).toMatchObject([{ result }]);
    });

    test("has not failed if the node had no pods", async () => {
      const { spot } = await setUp("vacant");
      await kube.delete(PODS, ref("vacant"), { gracePeriodSeconds: 0 });
      await offer("vacant", { state: "promised", until: new Date(Date.now() + HOUR).toISOString() });
      const outcomes = (await terminatorWith()).adopt(await recordAsAgent(spot()));
      await waitFor(async () => noticesOn(await nodeOf("vacant"))[0].adoptedUntil);
      await switchOff("vacant");
      await offer("vacant", { state: "released" });
      expect(await outcomes).toMatchObject([{ result: "drained" }]);
    });
  });

  test("evicts nothing where local data must stay", async () => {
    const { scaleDown } = await setUp("local", { spec: { volumes: [{ name: "data", emptyDir: {} }] } });
    const terminator = await terminatorWith({ deleteLocalData: false });
    const { why } = await terminator.handle(scaleDown({ giveUpAt: Date.now() + 60_000 }));
    expect(why).toContain("--delete-local-data");
    expect(await podNames("local")).toEqual(["local"]);
  });

  test("waits for volumes to detach before it finishes", async () => {
    const { spot } = await setUp("volume");
    const attach = (volumesAttached) =>
      kube.patch(NODES, "volume", { status: { volumesAttached } }, { subresource: "status" });
    await attach([{ name: "disk", devicePath: "" }]);
    let atFinish = "not run";
    const finish = async () => (atFinish = (await nodeOf("volume")).status.volumesAttached);
    const outcome = (await terminatorWith()).handle(spot(), { finish });
    await waitFor(async () => (await podNames("volume")).length === 0, { intervalMs: 1000 });
    await attach(null);
    await outcome;
    expect(atFinish).toBeUndefined();
  });

  test("resumes after a restart, and agent and controller notify once between them", async () => {
    const { spot } = await setUp("twice", { blocked: true });
    const life = childController(cluster.signal);
    const first = (await terminatorWith({}, { signal: life.signal })).handle(spot());
    const { since } = await waitFor(async () => noticesOn(await nodeOf("twice"))[0]);
    life.abort();
    await expect(first).rejects.toThrow();

    const terminators = [await terminatorWith(), await terminatorWith({}, { owner: "agent" })];
    const both = [terminators[0].handle(spot()), terminators[1].handle(spot({ eventId: "another-id" }))];
    await kube.delete(BUDGETS, ref("twice"));
    await Promise.all(both);
    await Promise.all(terminators.map((terminator) => terminator.flush()));
    const recorded = noticesOn(await nodeOf("twice"))[1];
    expect(recorded).toMatchObject({ eventId: "spot", since, drained: true });
    expect(Date.parse(recorded.drainedAt)).toBeGreaterThan(Date.parse(since));
    expect(receiver.about("twice")).toHaveLength(1);
  });

  test("leaves alone a Node that another machine now has", async () => {
    const { spot } = await setUp("reused");
    const terminator = await terminatorWith();
    expect(await terminator.handle(spot({ instanceId: "i-0aaaaaaaaaaaaaaaa" }))).toMatchObject({
      result: "gone",
    });
    expect(await terminator.handle(spot({ nodeName: "nobody" }))).toMatchObject({ result: "gone" });
    await expectUnmarked("reused");
  });

  test("stops when its marks are released", async () => {
    const { scaleDown } = await setUp("released", { blocked: true });
    const outcome = (await terminatorWith()).handle(scaleDown());
    await cordoned("released");
    await kube.update(NODES, "released", (node) => removeMarks(node));
    expect(await outcome).toMatchObject({ result: "withdrawn" });
    await expectUnmarked("released");
  });

  test("does not call a Node gone that has registered again", async () => {
    const { scaleDown } = await setUp("reborn", { blocked: true });
    const registered = (await nodeOf("reborn")).spec.providerID;
    // Reads take turns with the Node's absence, so that the drain sees the old Node or the new one.
    let last = Promise.resolve();
    const inTurn = (step) => (last = last.then(step, step));
    const slow = cluster.clientFor(cluster.controlPlane.tokens.admin);
    const get = slow.get.bind(slow);
    slow.get = (...args) => inTurn(() => get(...args));
    const outcome = (await terminatorWith({}, { kube: slow })).handle(scaleDown());
    await eventOn("reborn", "DrainBlocked");
    const create = () =>
      kube.create(NODES, { metadata: { name: "reborn" }, spec: { providerID: registered } });
    await inTurn(() => kube.delete(NODES, "reborn").then(create));
    expect(await outcome).toMatchObject({ result: "withdrawn" });
  });

  test("goes ahead when a policy refuses the taint, which follows later", async () => {
    const { spot } = await setUp("refused");
    const apiVersion = "admissionregistration.k8s.io/v1";
    const rule = { apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] };
    const expression = `object.metadata.name != 'refused' || !object.spec.?taints.orValue([]).exists(t, t.key == '${TAINTS.retiring}')`;
    const metadata = { name: "no-taint" };
    await cluster.apply(
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicy",
        metadata,
        spec: { matchConstraints: { resourceRules: [rule] }, validations: [{ expression }] },
      },
      {
        apiVersion,
        kind: "ValidatingAdmissionPolicyBinding",
        metadata,
        spec: { policyName: "no-taint", validationActions: ["Deny"] },
      },
    );
    const taint = ["taint", "node", "refused", `${TAINTS.retiring}:NoSchedule`, "--dry-run=server"];
    await waitFor(async () => /denied/.test((await cluster.run(cluster.binaries.kubectl, taint)).stderr));

    expect(await (await terminatorWith()).handle(spot())).toMatchObject({ result: "drained" });
    expect((await eventOn("refused", "RetirementProblem")).message).toContain("no-taint");
    await cluster.kubectl("delete", "validatingadmissionpolicybinding", "no-taint");
    await retry(async () => expect(await taintKeys("refused")).toContain(TAINTS.retiring));
  });
});

describe.concurrent("replace before drain", () => {
  test("holds evictions while the promise stands", async () => {
    const { spot } = await setUp("held");
    await offer("held", { state: "promised", until: new Date(Date.now() + 600_000).toISOString() });
    const outcome = (await terminatorWith({ nodeTerminationGracePeriod: 1 })).handle(spot());
    await eventOn("held", "RetirementProblem");
    expect(await podNames("held")).toEqual(["held"]);
    await offer("held", { state: "released" });
    expect(await outcome).toMatchObject({ result: "drained" });
  });

  test("holds them no longer than the deadline allows", async () => {
    const { spot } = await setUp("called", { graceSeconds: 1 });
    await offer("called", { state: "promised", until: new Date(Date.now() + 600_000).toISOString() });
    const clock = new TestClock();
    const terminator = await terminatorWith({ nodeTerminationGracePeriod: 1 }, { clock });
    const outcome = terminator.handle(spot({ deadline: clock.now() + 300_000 }));
    await eventOn("called", "RetirementProblem");
    expect(await podNames("called")).toEqual(["called"]);
    await clock.advance(294_000);
    expect(await outcome).toMatchObject({ result: "drained" });
  });
});

describe.concurrent("the controller adopts", () => {
  test("the drain of an agent that only marks, which then runs its finishing step", async () => {
    const { spot } = await setUp("delegated");
    let atFinish;
    const finish = async () => (atFinish = await podNames("delegated"));
    const values = { markOnly: true, webhookTemplate: '{"text": "Node: {{ .NodeName }} had {{ .Pods }}"}' };
    const marked = (await terminatorWith(values, { owner: "agent" })).handle(spot(), { finish });
    await cordoned("delegated");
    expect(
      await (await terminatorWith({ ...values, markOnly: false })).adopt(await nodeOf("delegated")),
    ).toMatchObject([{ result: "drained" }]);
    await marked;
    expect(atFinish).toEqual([]);
    await retry(() => expect(receiver.about("delegated")).toEqual(["Node: delegated had [delegated]"]));
  });

  test("a notice that the agent recorded before it knew the instance id that its Node has since got", async () => {
    const { spot } = await setUp("early");
    const agent = await terminatorWith({ markOnly: true }, { owner: "agent" });
    const marked = agent.handle(spot({ instanceId: "" }));
    await cordoned("early");
    expect(await (await terminatorWith()).adopt(await nodeOf("early"))).toMatchObject([
      { result: "drained" },
    ]);
    await marked;
    expect(await podNames("early")).toEqual([]);
  });

  test("the drain of a live agent that has lost its rights over pods", async () => {
    const { spot } = await setUp("stripped");
    class Stripped extends KubeClient {
      list(kind, options) {
        return (kind === PODS ? cluster.clientFor("no-rights") : kube).list(kind, options);
      }
    }
    const life = childController(cluster.signal);
    const parts = {
      owner: "agent",
      kube: new Stripped(cluster.controlPlane.connection()),
      signal: life.signal,
    };
    (await terminatorWith({}, parts)).handle(spot({ reason: "Preemption" })).catch(() => {});
    await cordoned("stripped");
    expect(await (await terminatorWith()).adopt(await nodeOf("stripped"))).toMatchObject([
      { result: "drained" },
    ]);
    life.abort();
  });

  test("the drain of its own node, which it leaves last", async () => {
    const { spot } = await setUp("home", { blocked: true });
    await cluster.apply(pod("leader", { nodeName: "home" }));
    const marked = (await terminatorWith({ markOnly: true }, { owner: "agent" })).handle(spot());
    await cordoned("home");
    void (await terminatorWith({ podName: "leader", podNamespace: "default" })).adopt(await nodeOf("home"));
    await eventOn("home", "DrainBlocked");
    expect(await staying("home")).toEqual(["home", "leader"]);
    await kube.delete(BUDGETS, ref("home"));
    await marked;
    expect(await podNames("home")).toEqual([]);
  });

  test("the drain of an agent that died", async () => {
    const { spot } = await setUp("orphan", { blocked: true });
    const life = childController(cluster.signal);
    const agent = await terminatorWith({}, { owner: "agent", signal: life.signal });
    agent.handle(spot({ reason: "Preemption" })).catch(() => {});
    await cordoned("orphan");
    life.abort();
    await kube.delete(BUDGETS, ref("orphan"));
    expect(await (await terminatorWith()).adopt(await nodeOf("orphan"))).toMatchObject([
      { result: "drained" },
    ]);
    expect(await podNames("orphan")).toEqual([]);
  });
});

describe.concurrent("an agent that only marks", () => {
  const markerOn = (clock) =>
    terminatorWith({ markOnly: true, evictByTaint: true }, { owner: "agent", clock });

  test("empties its node by a taint when no controller comes, and lifts that with the notice", async () => {
    const { spot } = await setUp("alone", { blocked: true });
    const clock = new TestClock();
    const agent = await markerOn(clock);
    let tainted = 0;
    const outcome = agent.handle(spot({ deadline: clock.now() + 120_000 }), { tainted: () => tainted++ });
    await cordoned("alone");
    await clock.advance(55_000);
    await emptied("alone");
    await eventOn("alone", "EvictingByTaint");
    await waitFor(() => receiver.about("alone").length === 1);
    expect(tainted).toBe(1);
    await agent.withdraw("alone", "spot");
    expect(await outcome).toMatchObject({ result: "withdrawn" });
    await expectUnmarked("alone");
  });

  test("leaves a budget to the controller while that lives, also with no deadline", async () => {
    const { spot } = await setUp("midway", { blocked: true });
    const clock = new TestClock();
    const life = childController(cluster.signal);
    const controller = await terminatorWith({}, { clock, signal: life.signal });
    (await markerOn(clock)).handle(spot({ reason: "Lifecycle" })).catch(() => {});
    await cordoned("midway");
    void controller.adopt(await nodeOf("midway"));
    const leaseLeft = async () => Date.parse(noticesOn(await nodeOf("midway"))[0].adoptedUntil) - clock.now();
    for (let step = 0; step < 8; step++) {
      await waitFor(async () => (await leaseLeft()) > 10_000);
      await clock.advance(5000);
    }
    expect(await taintKeys("midway")).not.toContain(TAINTS.evicting);
    life.abort();
    await clock.advance(25_000);
    await emptied("midway");
  });
});

test("on a Node with no providerID, the instance-id label says whose it is", async () => {
  const id = "i-0bbbbbbbbbbbbbbbb";
  await kube.create(NODES, { metadata: { name: "unnamed", labels: { [LABELS.instanceId]: id } } });
  const notice = { nodeName: "unnamed", reason: "Rebalance", eventId: "e", description: "", action: "drain" };
  const terminator = await terminatorWith();
  const resultFor = async (instanceId) => (await terminator.handle({ ...notice, instanceId })).result;
  expect([await resultFor("i-0aaaaaaaaaaaaaaaa"), await resultFor(id)]).toEqual(["gone", "drained"]);
});

test.for([
  { name: "share one list", separate: 8 },
  {
    name: "go separately where the shared list fails",
    probe: () => Promise.reject(new Error()),
    separate: 12,
  },
  {
    name: "go separately in a large cluster",
    probe: async () => ({ metadata: { continue: "more", remainingItemCount: 150_000 } }),
    separate: 12,
  },
])("many lists of a node's pods at once $name", async ({ probe, separate }) => {
  const names = Array.from({ length: 12 }, (_, index) => `listed-${index}`);
  await cluster.apply(...names.map((name) => ({ apiVersion: "v1", kind: "Node", metadata: { name } })));
  await cluster.apply(...names.slice(0, -1).map((name) => pod(name, { nodeName: name, ...TOLERANT })));
  let selected = 0;
  class Counting extends KubeClient {
    request(call) {
      if (call.query.fieldSelector) selected++;
      return probe && call.query.limit === 1 ? probe() : super.request(call);
    }
  }
  const lists = new PodLists(new Counting(cluster.controlPlane.connection()), cluster.signal);
  const listed = await Promise.all(names.map((name) => lists.on(name, cluster.signal)));
  expect(listed.map((pods) => pods.map(({ metadata }) => metadata.name).join())).toEqual(names.with(-1, ""));
  expect(selected).toBe(separate);
});

test("with a cache of Nodes, a forced drain still ends when someone removes its record", async () => {
  const life = childController(cluster.signal);
  onTestFinished(() => life.abort());
  const { spot } = await setUp("cached", { blocked: true });
  const nodes = new Informer(kube, NODES, { log });
  void nodes.run(life.signal);
  await nodes.ready;
  const terminator = await terminatorWith({}, { caches: { nodes }, signal: life.signal });
  // A short notice is checked every second.
  const outcome = terminator.handle(spot({ deadline: Date.now() + 55_000 }));
  await eventOn("cached", "DrainBlocked");
  await kube.update(NODES, "cached", (node) => removeMarks(node));
  expect(await outcome).toMatchObject({ result: "withdrawn" });
});

test("stuck nodes hold up no other, on shared caches and with few workers", async () => {
  const life = childController(cluster.signal);
  onTestFinished(() => life.abort());
  const names = Array.from({ length: 30 }, (_, index) => `many-${index}`);
  const nodes = await Promise.all(names.map((name, index) => setUp(name, { blocked: index < 10 })));
  const caches = {
    nodes: new Informer(kube, NODES, { log }),
    pods: new Informer(kube, PODS, { log }),
    budgets: new Informer(kube, BUDGETS, { log }),
  };
  for (const informer of Object.values(caches)) void informer.run(life.signal);
  const terminator = await terminatorWith({ workers: 5 }, { caches, signal: life.signal });

  const outcomes = nodes.map(({ spot }) => terminator.handle(spot()));
  await Promise.all([...outcomes.slice(10), ...names.map(cordoned)]);
  expect(await podNames("many-0")).toEqual(["many-0"]);
  await Promise.all(names.slice(0, 10).map((name) => kube.delete(BUDGETS, ref(name))));
  expect(new Set((await Promise.all(outcomes)).map(({ result }) => result))).toEqual(new Set(["drained"]));
});
