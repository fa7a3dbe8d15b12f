// Each feature alone, with the service account, arguments and environment that the chart gives it, and its
// published cloud policy. One refused call fails the test, even if nodetide copes without it.

import { afterEach, beforeEach, expect, onTestFinished, test } from "vitest";
import { HOOKS, LABELS } from "../../src/api/marks.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { sleep } from "../../src/runtime/time.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import { createEventQueue, MANAGED } from "../../src/sandbox/termination-handler.ts";
import {
  CLUSTER_TAG,
  exampleValues,
  gcpPermissions,
  iamPolicy,
  installChart,
  installedAgent,
  installedController,
  NAMESPACE,
} from "../support/chart.ts";
import { installKinds, PROVIDER_KINDS } from "../support/cluster-api/kinds.ts";
import { GcpProvider } from "../support/cluster-api/provider.ts";
import { ClusterApiStandIn } from "../support/cluster-api/stand-in.ts";
import { computeAs } from "../support/compute.ts";
import { autoscalerAt, referenceTo } from "../support/externalgrpc.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { BRISK, groupIn } from "../support/groups.ts";
import {
  AGENT,
  budget,
  CONTROLLER,
  DRAIN_HOOK,
  deployment,
  nodeGroup,
  retry,
  useSandbox,
  waitFor,
} from "../support/sandbox.ts";
import { outsideTool } from "../support/tools.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const sandbox = await useSandbox({ crd: false, agents: false, controller: false, chart: false });
const { kube, aws, gcp, autoScaling } = sandbox;
const tags = CLUSTER_TAG;
// Nobody else removes a Node.
sandbox.host.deleteNodeAfterSeconds = undefined;
gcp.settings.preemptionSeconds = 0.5;

async function refusals() {
  const metrics = await sandbox.kubectl("get", "--raw", "/metrics");
  const attempts = (result) =>
    Number(
      new RegExp(`^authorization_attempts_total{result="${result}"} (\\S+)`, "m").exec(metrics)?.[1] ?? 0,
    );
  expect(attempts("allowed")).toBeGreaterThan(0);
  return attempts("no-opinion");
}

let refusedBefore = 0;
let controller;
beforeEach(async () => {
  refusedBefore = await refusals();
  aws.calls.length = gcp.calls.length = 0;
});

afterEach(async () => {
  const denied = deniedCalls();
  const refused = (await refusals()) - refusedBefore;
  await Promise.all([
    controller?.kill("SIGTERM"),
    ...sandbox.host.machines().map(({ agent }) => agent?.kill()),
  ]);
  await clearAway();
  expect(denied, "calls that the cloud refused").toEqual([]);
  expect(refused, "requests that RBAC refused").toBe(0);
});

const deniedCalls = () =>
  [...aws.calls, ...gcp.calls]
    .filter(({ error = "" }) => /denied|unauthorized|forbidden/i.test(error))
    .map(({ action }) => action);

const cloudGroups = async () => (await autoScaling.describeAutoScalingGroups({})).AutoScalingGroups;
/** A group that is on its way out could go between a listing and the call that deletes it. */
const cloudGroupsGone = () => retry(async () => expect(await cloudGroups()).toEqual([]));

async function clearAway() {
  for (const { metadata } of await kube.list(NODE_GROUPS)) {
    await kube.patch(NODE_GROUPS, metadata.name, { metadata: { finalizers: null } });
    await kube.delete(NODE_GROUPS, metadata.name);
  }
  await sandbox.kubectl("delete", "deployments,pdb,pods", "--all", "--force", "--wait=false");
  for (const { AutoScalingGroupName } of await cloudGroups())
    await autoScaling.deleteAutoScalingGroup({ AutoScalingGroupName, ForceDelete: true });
  for (const { name, zone } of gcp.instances()) await computeAs(gcp).delete(name, zone.split("/").at(-1));
  await cloudGroupsGone();
  await waitFor(() => sandbox.host.machines().every(({ state }) => state !== "running"));
  for (const { metadata } of await kube.list(NODES)) await kube.delete(NODES, metadata.name);
}

async function install(values, { iam = [], agentIam = [], queueArn, role = [] } = {}) {
  // The sandbox runs the controller, so the Deployment's own pods would only be in the way.
  await installChart(sandbox, { ...values, controller: { ...values.controller, replicas: 0 } });
  aws.settings.policies[CONTROLLER] = iam.map((name) => iamPolicy(name, queueArn));
  aws.settings.policies[AGENT] = agentIam.map((name) => iamPolicy(name));
  gcp.settings.permissions = { [CONTROLLER]: role, [AGENT]: [] };
  sandbox.setAgents(values.agent?.enabled !== false && installedAgent(sandbox));
  if (values.controller?.enabled !== false)
    controller = await sandbox.startController(installedController(sandbox, BRISK));
}

const NO_AGENT = { agent: { enabled: false } };
const labelOf = (node, key) => waitFor(async () => (await kube.get(NODES, node)).metadata.labels[key]);
const workloadsOn = async (node) =>
  (await sandbox.podsOn(node)).filter(({ metadata }) => metadata.namespace === "default");
const emptied = (node) => waitFor(async () => (await workloadsOn(node)).length === 0);
const called = (action) =>
  waitFor(() => aws.calls.some((call) => call.action === action && call.caller !== "user" && !call.error));

/** A group of one machine that runs one pod. */
async function busyMachine(name, options = {}) {
  const [machine] = await sandbox.addGroup(name, { tags, labels: { pool: name }, ...options });
  // It stops at once, but its grace period has a blocked pod deleted well ahead of a deadline.
  await sandbox.apply(deployment(name, { nodeSelector: { pool: name }, graceSeconds: 10 }));
  await sandbox.readyPods(name, 1);
  return machine;
}

const scaleIn = (InstanceId) =>
  autoScaling.terminateInstanceInAutoScalingGroup({ InstanceId, ShouldDecrementDesiredCapacity: true });
const terminated = (id) => waitFor(() => aws.instances().find((one) => one.id === id).state === "terminated");

test("labels", async () => {
  await install(exampleValues("labels-only"), {
    iam: ["labels"],
    role: gcpPermissions("iam/gcp-read-only.yaml"),
  });
  const [{ name }] = await sandbox.addGroup("labelled", { spot: true });
  await computeAs(gcp).insert({ name: "labelled" });
  expect(await labelOf(name, LABELS.lifecycle)).toBe("spot");
  expect(await labelOf("labelled", LABELS.lifecycle)).toBe("on-demand");
});

test("tags and discovery, on this cluster's groups only", async () => {
  const values = exampleValues("tags-only");
  const controller = {
    ...values.controller,
    autoDiscovery: ["asg:tag=find"],
    defaultTags: { "cost/all": "a,b" },
  };
  await install({ ...values, controller }, { iam: ["tags", "discovery"] });
  await sandbox.addGroup("found", { tags: { ...tags, find: "me" } });
  const tagsOf = (name) => aws.instances(name)[0].tags;
  await retry(() => expect(tagsOf("found")["cost/all"]).toBe("a,b"));

  const declared = groupIn(sandbox, "declared");
  await declared.create({ tags }, { aws: { additionalTags: { team: "a" } } });
  await retry(() => expect(tagsOf("declared").team).toBe("a"));
  await declared.declare({});
  await waitFor(() => !tagsOf("declared").team);
  expect((await declared.object()).metadata.generation, "only the user changed the spec").toBe(2);
  expect(deniedCalls()).toEqual([]);

  const foreign = groupIn(sandbox, "foreign");
  await foreign.create({ size: 0, tags: { "kubernetes.io/cluster/other": "owned" } }, {});
  await foreign.condition("TagsInSync", "False", "PermissionDenied");
  await kube.delete(NODE_GROUPS, "foreign");
  await controllerStopped();
  aws.calls.length = 0;
});

const controllerStopped = () => controller.kill("SIGTERM");

test("the agent: labels, a blocked pod, its hook and a webhook from a Secret", async () => {
  const receiver = await startReceiver();
  onTestFinished(() => receiver.close());
  await sandbox.kubectl(
    "-n",
    NAMESPACE,
    "create",
    "secret",
    "generic",
    "hook",
    `--from-literal=webhookurl=${receiver.url}`,
  );
  await sandbox.kubectl(
    "-n",
    NAMESPACE,
    "create",
    "configmap",
    "hook",
    '--from-literal=template={"text": "Node: {{ .NodeName }} goes"}',
  );
  const values = {
    ...exampleValues("agent-only"),
    agent: { completeLifecycleHook: DRAIN_HOOK },
    flags: {
      "taint-node": true,
      "exclude-from-load-balancers": true,
      "emit-kubernetes-events": true,
      "enable-out-of-service-taint": true,
    },
    webhook: { urlSecret: { name: "hook" }, templateConfigMap: { name: "hook" } },
  };
  await install(values, { agentIam: ["own-hook"] });
  const [hooked, spot] = await Promise.all([
    busyMachine("hooked", { hookSeconds: 600 }),
    busyMachine("spot", { spot: true, max: 1 }),
  ]);
  await Promise.all([hooked, spot].map(({ name }) => labelOf(name, LABELS.lifecycle)));
  await sandbox.apply(budget("spot", { minAvailable: 1 }));

  aws.settings.spotNoticeSeconds = 20;
  await autoScaling.suspendProcesses({ AutoScalingGroupName: "spot", ScalingProcesses: ["Launch"] });
  sandbox.interrupt(spot.name, "spot");
  await scaleIn(hooked.id);
  await Promise.all([terminated(hooked.id), emptied(spot.name)]);
  await retry(() => expect(receiver.about(hooked.name)).toEqual([`Node: ${hooked.name} goes`]));
});

test("an agent that only marks, with a controller that drains and then with none", async () => {
  await install({ agent: { tolerations: [] }, controller: { labels: false, nodeGroups: "none" } });
  const [hooked, spot] = await Promise.all([
    busyMachine("marked", { hookSeconds: 600 }),
    busyMachine("left", { spot: true, max: 1 }),
  ]);
  await scaleIn(hooked.id);
  await emptied(hooked.name);

  await Promise.all([controllerStopped(), labelOf(spot.name, LABELS.lifecycle)]);
  aws.settings.spotNoticeSeconds = 59;
  await autoScaling.suspendProcesses({ AutoScalingGroupName: "left", ScalingProcesses: ["Launch"] });
  sandbox.interrupt(spot.name, "spot");
  await emptied(spot.name);
  expect(sandbox.host.find(spot.id).state).toBe("running");
  const [agent] = await sandbox.podsOn(spot.name);
  expect(agent.metadata.deletionTimestamp).toBeUndefined();
});

test("the queue", async () => {
  const queue = await createEventQueue(aws, "events", { source: ["aws.autoscaling"] });
  const values = exampleValues("queue-only");
  await install(
    {
      ...values,
      controller: { ...values.controller, queueUrl: queue.url, flags: { "heartbeat-interval": 30 } },
    },
    { iam: ["queue"], queueArn: queue.arn },
  );
  const { id } = await busyMachine("queued", { hookSeconds: 600, tags: { ...tags, ...MANAGED } });
  await scaleIn(id);
  await terminated(id);
  await called("autoscaling:CompleteLifecycleAction");
  await waitFor(async () => (await queue.size()) === 0);
});

test("scaling, and the dashboard", async () => {
  await install({ ...NO_AGENT, controller: { labels: false } }, { iam: ["scaling"] });
  const scaled = groupIn(sandbox, "scaled");
  await scaled.create({ size: 0, tags }, { autoscaling: { maxSize: 2, scaleDownAfter: "1s" } });
  await scaled.run(2);
  await scaled.settled(2);
  await retry(async () =>
    expect((await (await fetch(`${controller.dashboard}/api/view`)).json()).report.gaps).toEqual([]),
  );
  await scaled.run(2, { cpu: "100m" });
  await scaled.settled(1);
  await waitFor(async () => (await scaled.nodes()).length === 1);
  await kube.delete(NODE_GROUPS, "scaled");
  await waitFor(async () => !(await scaled.object()));
});

test("renewal, past an image that breaks its pods", async () => {
  await install({ ...NO_AGENT, controller: { labels: false } }, { iam: ["scaling", "renewal"] });
  const rolled = groupIn(sandbox, "rolled");
  await rolled.create({ size: 1, tags }, { replicas: 1, renewal: { soak: "1s" } });
  await rolled.run(2, { cpu: "100m" });
  await sandbox.readyPods("rolled", 2);
  const [old] = await rolled.settled(1);
  await sandbox.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: "rolled",
    SourceVersion: "1",
    LaunchTemplateData: {
      UserData: Buffer.from("#!/bin/sh\n# sandbox-pods-never-ready\n").toString("base64"),
    },
  });
  await rolled.condition("UpToDate", "False", "Halted");
  expect((await rolled.settled(1))[0].id).toBe(old.id);
  await sandbox.readyPods("rolled", 2);
});

test("with Leases forbidden, no group is sized unless --leader-elect=false says so", async () => {
  await install({ ...NO_AGENT, controller: { labels: false } }, { iam: ["scaling"] });
  await controllerStopped();
  await sandbox.kubectl("-n", NAMESPACE, "delete", "rolebinding", "nodetide-lease");
  const start = async (LEADER_ELECT) => {
    controller = await sandbox.startController(installedController(sandbox, { ...BRISK, LEADER_ELECT }));
  };
  await start("");
  const unled = groupIn(sandbox, "unled");
  await unled.create({ size: 0, tags }, { replicas: 1 });
  await unled.condition("Ready", "False", "NoLease");
  expect(await unled.desired()).toBe(0);
  await controllerStopped();
  refusedBefore = await refusals();
  await start("false");
  await waitFor(async () => (await unled.desired()) === 1);
});

test("warm pools: alone, and then with cluster-autoscaler's scale-down", async (context) => {
  await outsideTool("grpcurl", context);
  const port = await freePort();
  const externalgrpc = { enabled: true, insecure: true };
  const values = { ...NO_AGENT, controller: { labels: false, externalgrpc, ports: { externalgrpc: port } } };
  await install(values, { iam: ["warm-pools"] });
  const pooled = groupIn(sandbox, "pooled");
  const warmPool = { maxPreparedCapacity: 2, reuseOnScaleIn: true };
  await pooled.create(
    { size: 1, tags, zones: ["us-east-1a"], userData: addBootGate("", "al2023", []) },
    { aws: { warmPool } },
  );
  await pooled.settled(1, 1);
  await sandbox.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: "pooled",
    SourceVersion: "1",
    LaunchTemplateData: { InstanceType: "m5.xlarge" },
  });
  await controller.restart("SIGTERM");
  await called("ec2:TerminateInstances");

  aws.settings.policies[CONTROLLER].push(iamPolicy("scaling"));
  await pooled.declare({ aws: { warmPool }, autoscaling: { maxSize: 2, engine: "ClusterAutoscaler" } });
  await pooled.condition("Protected", "True");
  const autoscaler = autoscalerAt(sandbox, `127.0.0.1:${port}`);
  await autoscaler.remove("pooled", referenceTo((await pooled.nodes())[0]));
  await pooled.settled(0, 2);

  await pooled.declare({});
  await Promise.all(
    ["DeleteWarmPool", "DeleteLifecycleHook"].map((action) => called(`autoscaling:${action}`)),
  );
});

test("an EKS managed node group, with tags, a size and a pool", async () => {
  await install(NO_AGENT, { iam: ["labels", "tags", "scaling", "warm-pools"] });
  const where = { clusterName: "sandbox", nodegroupName: "managed" };
  const scalingConfig = { minSize: 0, maxSize: 2, desiredSize: 0 };
  await sandbox.eks.createNodegroup({
    ...where,
    nodeRole: "arn:aws:iam::123456789012:role/node",
    subnets: ["subnet-0000000000000000a"],
    scalingConfig,
  });
  const eksNodeGroup = { cluster: "sandbox", name: "managed" };
  await sandbox.apply(
    nodeGroup("managed", {
      aws: { eksNodeGroup, additionalTags: { a: "b" }, warmPool: { maxPreparedCapacity: 2 } },
      replicas: 1,
    }),
  );
  const managed = groupIn(sandbox, "managed");
  await retry(async () => expect((await managed.object()).status).toMatchObject({ ready: 1, warm: 1 }));
  await managed.condition("TagsInSync", "True");
  await controllerStopped();
  // With no controller to complete it, our hook would hold the machine until it times out.
  const [{ AutoScalingGroupName }] = await cloudGroups();
  await autoScaling.deleteLifecycleHook({ AutoScalingGroupName, LifecycleHookName: HOOKS.terminate });
  await sandbox.eks.deleteNodegroup(where);
  await cloudGroupsGone();
});

test("GCP groups, with join tokens", async () => {
  const role = [...gcpPermissions("gcp/role.yaml"), "iam.serviceAccounts.actAs"];
  await install({ controller: { bootstrapTokens: true } }, { role });
  const { settled, vmsOf } = watchGcpGroups(sandbox);
  await sandbox.apply(gcpGroup("vms", { replicas: 1 }, { join: "BootstrapToken", deletionPolicy: "Delete" }));
  const first = await settled("vms", 1);
  sandbox.interrupt(first[0], "preempt");
  await settled("vms", 1, first);
  await kube.delete(NODE_GROUPS, "vms");
  await waitFor(async () => vmsOf("vms").length === 0 && !(await kube.get(NODE_GROUPS, "vms")));
});

test("Cluster API in the same cluster", async () => {
  const stop = new AbortController();
  const capi = new ClusterApiStandIn(kube, kube);
  const provider = new GcpProvider(kube, kube, gcp);
  await installKinds(kube, PROVIDER_KINDS);
  await capi.serve("v1beta2");
  void (async () => {
    for (; !stop.signal.aborted; await sleep(200, stop.signal)) {
      for (const part of [capi, provider])
        await part.pass().catch((error) => sandbox.log.warn({ error }, "A stand-in failed"));
    }
  })();
  onTestFinished(() => stop.abort());
  const values = { labels: false, nodeGroups: "none", clusterApi: { enabled: true, namespace: "default" } };
  await install({ ...NO_AGENT, controller: values }, { role: gcpPermissions("iam/gcp-read-only.yaml") });
  await capi.addDeployment("spot", 1);
  const joined = (former) =>
    waitFor(
      async () =>
        (await capi.machinesOf("spot")).find(
          ({ metadata, status }) => status?.nodeRef && metadata.name !== former,
        )?.metadata.name,
    );
  const first = await joined();
  sandbox.interrupt(first, "preempt");
  await joined(first);
  stop.abort();
});
