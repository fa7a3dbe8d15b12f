import { afterAll, describe, expect, test } from "vitest";
import { LABELS, TAINTS } from "../../src/api/marks.ts";
import { noticesOn, recordOf } from "../../src/api/termination.ts";
import { EVENTS, NODES } from "../../src/kube/resources.ts";
import { MetadataServer } from "../../src/sandbox/gcp/metadata-server.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import { followDrains } from "../support/drains.ts";
import { budget, DRAIN_HOOK, pod, retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const HANDLER = "aws-node-termination-handler";
const EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers";

// Each test starts its own agent, with its own settings.
const sandbox = await useSandbox({ controller: false, agents: false });
const { kube, aws } = sandbox;
const receiver = await startReceiver({ stallOn: "SPOT_ITN" });
afterAll(receiver.close);

const { nodeOf, taintKeys, emptied, cordoned, schedulable, unblock } = followDrains(sandbox);
const logged = (agent, text) => retry(() => expect(agent.logs()).toContain(text));
const count = (agent, text) => agent.logs().split(text).length - 1;
const callsFor = (id, action) =>
  aws.calls.filter((call) => call.action.endsWith(action) && call.params.InstanceId === id);
const scaleIn = (InstanceId) =>
  sandbox.autoScaling.terminateInstanceInAutoScalingGroup({
    InstanceId,
    ShouldDecrementDesiredCapacity: true,
  });

async function startWorkload(app, nodeName, blocked) {
  await sandbox.apply(pod(app, { nodeName }), ...(blocked ? [budget(app, { minAvailable: 1 })] : []));
  await sandbox.readyPods(app, 1);
}

async function startAgent(args, options, { app, nodeName, blocked }) {
  const [agent] = await Promise.all([
    sandbox.startNodetide(args, options),
    startWorkload(app, nodeName, blocked),
  ]);
  await logged(agent, "Agent started");
  return agent;
}

/** One EC2 machine with one pod called `app`, and its agent. */
async function onAws(app, { args = ["agent"], env = {}, group = {}, blocked = false, token } = {}) {
  const [{ name, id }] = await sandbox.addGroup(app, group);
  const metadata = aws.metadataOf(id);
  const all = { NODE_NAME: name, INSTANCE_METADATA_URL: metadata.url, AWS_ACCESS_KEY_ID: app, ...env };
  const agent = await startAgent(args, { env: all, token }, { app, nodeName: name, blocked });
  return { name, id, metadata, agent };
}

async function onGcp(name, { blocked = false } = {}) {
  const metadata = await MetadataServer.start({ name, id: "1001", scheduling: { preemptible: true } });
  sandbox.signal.addEventListener("abort", () => metadata.close());
  await sandbox.addNode({ cloud: "gcp", nodeName: name, providerId: `gce://sandbox/us-central1-a/${name}` });
  const env = { NODE_NAME: name, GCE_METADATA_HOST: metadata.host };
  return { metadata, agent: await startAgent(["agent"], { env }, { app: name, nodeName: name, blocked }) };
}

async function tokenWith(name, rules) {
  const apiGroup = "rbac.authorization.k8s.io";
  const subject = { kind: "ServiceAccount", name, namespace: "default" };
  const roleRef = { apiGroup, kind: "ClusterRole", name };
  await sandbox.apply(
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace: "default" } },
    { apiVersion: `${apiGroup}/v1`, kind: "ClusterRole", metadata: { name }, rules },
    {
      apiVersion: `${apiGroup}/v1`,
      kind: "ClusterRoleBinding",
      metadata: { name },
      roleRef,
      subjects: [subject],
    },
  );
  return sandbox.serviceAccountToken("default", name);
}

describe.concurrent("on EC2", () => {
  test("stands in for the termination handler, under its role and with its variables", async () => {
    const token = await tokenWith("handler", [
      { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "patch", "update"] },
      { apiGroups: [""], resources: ["pods"], verbs: ["get", "list"] },
      { apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"] },
      { apiGroups: ["extensions", "apps"], resources: ["daemonsets"], verbs: ["get"] },
      { apiGroups: [""], resources: ["events"], verbs: ["create", "patch"] },
    ]);
    const port = String(await freePort());
    const env = {
      ENABLE_SQS_TERMINATION_DRAINING: "false",
      METADATA_TRIES: "3",
      EXCLUDE_FROM_LOAD_BALANCERS: "1",
      ENABLE_OUT_OF_SERVICE_TAINT: "t",
      EMIT_KUBERNETES_EVENTS: "TRUE",
      KUBERNETES_EVENTS_EXTRA_ANNOTATIONS: "team=search",
      WEBHOOK_URL: receiver.url,
      ENABLE_PROBES_SERVER: "true",
      PROBES_SERVER_PORT: port,
      ENABLE_PROMETHEUS_SERVER: "true",
      PROMETHEUS_SERVER_PORT: port,
    };
    const setUp = { args: ["-taint-node"], env, token, group: { spot: true }, blocked: true };
    const { name, id, agent } = await onAws("handler", setUp);
    const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
    expect(await get("/healthz")).toBe('{"health":"OK"}');

    sandbox.interrupt(name, "spot");
    await logged(agent, "With permission to list and watch poddisruptionbudgets");
    await unblock("handler");
    await emptied(name);
    const [message] = await waitFor(() => receiver.about(name).length > 0 && receiver.about(name));
    expect(message).toMatch(
      /^\[NTH\]\[Instance Interruption\] EventID: spot-itn-[0-9a-f]{64} - Kind: SPOT_ITN/,
    );
    await retry(async () =>
      expect(await taintKeys(name)).toEqual(
        expect.arrayContaining([TAINTS.retiring, `${HANDLER}/spot-itn`, "node.kubernetes.io/out-of-service"]),
      ),
    );
    expect((await nodeOf(name)).metadata.labels).toMatchObject({
      [EXCLUDED]: HANDLER,
      [LABELS.instanceId]: id,
      [LABELS.lifecycle]: "spot",
      [LABELS.eksctlInstanceId]: id,
    });
    const fieldSelector = `involvedObject.name=${name},source=${HANDLER}`;
    const events = await waitFor(async () => {
      // A busy computer can make the metadata service late, which the agent rightly reports.
      const posted = (await kube.list(EVENTS, { fieldSelector })).filter(
        ({ message }) => !message.includes("gave no answer in time"),
      );
      return posted.length >= 3 && posted;
    });
    expect(events.map(({ reason }) => reason).sort()).toEqual([
      "CordonAndDrain",
      "PreDrain",
      "SpotInterruption",
    ]);
    expect(events[0].metadata.annotations).toMatchObject({ "instance-id": id, team: "search" });
    expect(await get("/metrics")).toMatch(/^actions_total{.*"cordon-and-drain",node_status="success".*} 1$/m);
    expect([count(agent, "--metadata-tries has no effect"), count(agent, "Polling pods")]).toEqual([1, 1]);
    expect(await agent.kill("SIGTERM")).toBe(0);
  });

  test("drains on scale-in, keeping the hook alive until it has", async () => {
    const args = [
      "agent",
      "--complete-lifecycle-hook",
      DRAIN_HOOK,
      "--heartbeat-interval=1",
      "--delete-blocked-pods",
    ];
    const { id } = await onAws("scale-in", { args, group: { hookSeconds: 300 }, blocked: true });
    await scaleIn(id);
    await waitFor(
      () => callsFor(id, "RecordLifecycleActionHeartbeat").filter(({ error }) => !error).length >= 2,
    );
    expect(callsFor(id, "CompleteLifecycleAction")).toEqual([]);
    await unblock("scale-in");
    await waitFor(() => aws.instances().find((each) => each.id === id).state !== "running");
    expect(callsFor(id, "CompleteLifecycleAction")).toMatchObject([
      { params: { LifecycleActionResult: "CONTINUE" } },
    ]);
  });

  test("drains without permission for the hook, and says why that stays open", async () => {
    aws.settings.policies.denied = [];
    const args = ["agent", "--cloud=aws", "--complete-lifecycle-hook", DRAIN_HOOK];
    const { name, id, agent } = await onAws("denied", { args, group: { hookSeconds: 300 } });
    await scaleIn(id);
    await emptied(name);
    await logged(agent, "Lifecycle hook drain stays open until it times out. AWS denied autoscaling:");
  });

  test("drains for the warm pool, and lifts its marks back in service, after a restart", async () => {
    const { name, metadata, agent } = await onAws("pooled");
    metadata.fault = { kind: "malformed", path: "target-lifecycle-state", body: "Warmed:Running" };
    await emptied(name);
    await agent.kill();
    metadata.fault = undefined;
    await agent.start();
    await schedulable(name);
  });

  test("cordons on a rebalance recommendation, and evicts on the Spot notice after it", async () => {
    const env = { ENABLE_REBALANCE_MONITORING: "true" };
    const { name, agent } = await onAws("rebalance", { env, group: { spot: true } });
    sandbox.interrupt(name, "rebalance");
    await logged(agent, "Node successfully cordoned");
    expect(await sandbox.podsOn(name)).toHaveLength(1);
    sandbox.interrupt(name, "spot");
    await emptied(name);
  });

  test("drains for maintenance, and when that is cancelled lifts only what it set", async () => {
    const env = { TAINT_NODE: "true", EXCLUDE_FROM_LOAD_BALANCERS: "true" };
    const { name, id } = await onAws("maintenance", { env });
    await kube.patch(NODES, name, {
      metadata: { labels: { [EXCLUDED]: "ops" } },
      spec: { unschedulable: true },
    });
    sandbox.interrupt(name, "maintenance");
    await emptied(name);
    expect(await taintKeys(name)).toContain(`${HANDLER}/scheduled-maintenance`);
    aws.endMaintenance(id, "canceled");
    await retry(async () => expect(await taintKeys(name)).toEqual(["node.kubernetes.io/unschedulable"]));
    expect(await nodeOf(name)).toMatchObject({
      metadata: { labels: { [EXCLUDED]: "ops" } },
      spec: { unschedulable: true },
    });
  });

  test("makes the node schedulable after the reboot, though the event is still listed", async () => {
    const file = sandbox.workspace.write("uptime", "9000.00 1.00\n");
    const { name, agent } = await onAws("reboot", { env: { UPTIME_FROM_FILE: file } });
    sandbox.interrupt(name, "maintenance");
    await emptied(name);
    await agent.kill();
    sandbox.workspace.write("uptime", "0.01 0.01\n");
    await agent.start();
    await schedulable(name);
  });

  test("logs each kind of metadata failure once, and sees a notice through them and a revoked token", async () => {
    const { name, metadata, agent } = await onAws("faults", { group: { spot: true } });
    const path = "maintenance/scheduled";
    const faults = { malformed: "makes no sense", notFound: "answered 404", serverError: "answered 500" };
    for (const [kind, message] of Object.entries(faults)) {
      metadata.fault = { kind, path };
      const before = metadata.requestCount(path);
      await waitFor(() => metadata.requestCount(path) > before + 2);
      expect(count(agent, message)).toBe(1);
    }
    metadata.fault = { kind: "hang", path };
    metadata.revokeTokens();
    sandbox.interrupt(name, "spot");
    await emptied(name);
    await logged(agent, "no answer in time");
  });

  test("labels and drains a Node that has no providerID, and corrects the label of an earlier machine", async () => {
    const [{ name: twin, id }] = await sandbox.addGroup("nameless", { spot: true });
    const labels = { [LABELS.instanceId]: "i-0aaaaaaaaaaaaaaaa" };
    const { name } = await sandbox.addNode({ providerId: undefined, labels });
    const env = { NODE_NAME: name, INSTANCE_METADATA_URL: aws.metadataOf(id).url };
    await startAgent(["agent"], { env }, { app: "nameless", nodeName: name });
    await waitFor(async () => (await nodeOf(name)).metadata.labels[LABELS.instanceId] === id);
    expect((await nodeOf(name)).spec.providerID).toBeUndefined();
    sandbox.interrupt(twin, "spot");
    await emptied(name);
  });

  test("records a notice before it knows its instance id, adds the id later, and completes the hook", async () => {
    const [{ id }] = await sandbox.addGroup("unknown", { hookSeconds: 300 });
    const { name } = await sandbox.addNode({ providerId: undefined });
    const metadata = aws.metadataOf(id);
    metadata.fault = { kind: "serverError", path: "instance-identity" };
    const env = { NODE_NAME: name, INSTANCE_METADATA_URL: metadata.url };
    const args = ["agent", "--cloud=aws", "--complete-lifecycle-hook", DRAIN_HOOK];
    await startAgent(args, { env }, { app: "unknown", nodeName: name, blocked: true });
    await scaleIn(id);
    await cordoned(name);
    const record = async () => recordOf(await nodeOf(name), "agent");
    expect((await record()).instanceId).toBe("");
    metadata.fault = undefined;
    await retry(async () => expect(await record()).toMatchObject({ instanceId: id, notices: [{}] }));
    await unblock("unknown");
    await waitFor(() => callsFor(id, "CompleteLifecycleAction").some(({ error }) => !error));
  });

  test("in a dry run writes nothing", async () => {
    const { name, agent } = await onAws("dry", { env: { DRY_RUN: "true" }, group: { spot: true } });
    sandbox.interrupt(name, "spot");
    await logged(agent, "would have been cordoned and drained");
    await schedulable(name);
    expect((await nodeOf(name)).metadata.labels).not.toHaveProperty([LABELS.instanceId]);
    expect(await sandbox.podsOn(name)).toHaveLength(1);
  });

  test("with --mark-only needs no right over pods, and marks a Node that registers again", async () => {
    const token = await tokenWith("marker", [
      { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] },
    ]);
    const { name, agent } = await onAws("marker", {
      args: ["agent", "--mark-only"],
      token,
      group: { spot: true },
    });
    sandbox.interrupt(name, "spot");
    await cordoned(name);
    const { metadata, spec } = await nodeOf(name);
    await kube.delete(NODES, name);
    await kube.create(NODES, { metadata: { name }, spec: { providerID: spec.providerID } }).catch(() => {});
    await cordoned(name);
    await retry(async () =>
      expect((await nodeOf(name)).metadata.labels).toMatchObject({ [LABELS.lifecycle]: "spot" }),
    );
    expect((await nodeOf(name)).metadata.uid).not.toBe(metadata.uid);
    expect(agent.logs()).not.toContain("forbidden");
  });
});

describe.concurrent("on Compute Engine", () => {
  test("goes on draining a preempted VM through SIGTERM, and a new VM under its name is schedulable", async () => {
    const { metadata, agent } = await onGcp("preempted", { blocked: true });
    // The label shows that the agent has read the VM's identity.
    await waitFor(async () => (await nodeOf("preempted")).metadata.labels[LABELS.lifecycle] === "spot");
    const preemptedAt = Date.now();
    metadata.update({ preempted: true });
    await cordoned("preempted");
    const node = await nodeOf("preempted");
    const [{ since, deadline }] = noticesOn(node);
    expect(recordOf(node, "agent").instanceId).toBe("1001");
    expect(Date.parse(deadline)).toBeGreaterThanOrEqual(preemptedAt + 30_000);
    expect(Date.parse(deadline)).toBeLessThanOrEqual(Date.parse(since) + 30_000);
    expect(node.metadata.labels).toMatchObject({
      [LABELS.instanceId]: "preempted",
      [LABELS.lifecycle]: "spot",
    });
    const exit = agent.kill("SIGTERM");
    await unblock("preempted");
    expect(await exit).toBe(0);
    expect(await sandbox.podsOn("preempted")).toEqual([]);

    metadata.update({ id: "1002", preempted: false });
    await agent.start();
    await schedulable("preempted");
  });

  test("ignores a live migration, outlasts an outage, and drains for maintenance that stops the VM", async () => {
    const { metadata, agent } = await onGcp("hosted");
    metadata.update({ maintenanceEvent: "MIGRATE_ON_HOST_MAINTENANCE" });
    await waitFor(() => metadata.waiting === 2);
    metadata.setFault("unavailable");
    await logged(agent, "answered 503");
    metadata.setFault();
    await logged(agent, "HOST_MAINTENANCE_MONITOR works again");
    expect(noticesOn(await nodeOf("hosted"))).toEqual([]);

    metadata.update({ maintenanceEvent: "TERMINATE_ON_HOST_MAINTENANCE" });
    await emptied("hosted");
    metadata.update({ maintenanceEvent: "NONE" });
    await schedulable("hosted");
  });
});

test.for([
  [["agent"], "--node-name"],
  [["agnet"], 'Did you mean "agent"?'],
  [["agent", "--node-name=n", "--metadata-url=127.0.0.1:1"], "--metadata-url"],
  [["--node-name=n", "--uptime-from-file=/no/such/file"], "--uptime-from-file"],
  [
    ["--node-name=n", "--webhook-url=http://127.0.0.1:1", "--webhook-template={{ nope }}"],
    "--webhook-template",
  ],
])("refuses %j, naming %s", async ([args, flag]) => {
  expect(await sandbox.nodetide(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(flag) });
});
