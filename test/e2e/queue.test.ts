import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { runBurst } from "../../bench/queue.ts";
import { HOOKS, TAINTS } from "../../src/api/marks.ts";
import { recordOf } from "../../src/api/termination.ts";
import { EVENTS, NODES } from "../../src/kube/resources.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import {
  createEventQueue,
  grantHandlerRights,
  HANDLER,
  MANAGED,
} from "../../src/sandbox/termination-handler.ts";
import { followDrains } from "../support/drains.ts";
import { startMoto } from "../support/moto.ts";
import {
  health,
  hookEvent,
  insideSns,
  rebalance,
  spotWarning,
  stateChange,
  TEST_NOTIFICATION,
} from "../support/queue.ts";
import { budget, CONTROLLER, DRAIN_HOOK, pod, retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const sandbox = await useSandbox({ controller: false, agents: false });
const { kube, aws } = sandbox;
const receiver = await startReceiver();
afterAll(receiver.close);
const token = await grantHandlerRights(sandbox, aws);

const LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING";
const TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING";
const EVERYTHING = { source: ["aws.ec2", "aws.autoscaling", "aws.health"] };

const { nodeOf, taintKeys, emptied, cordoned, schedulable, unblock } = followDrains(sandbox);
const noticesOf = async (name) => recordOf(await nodeOf(name), "controller")?.notices ?? [];
const logged = (service, text) => retry(() => expect(service.logs()).toMatch(text));
const count = (service, text) => service.logs().split(text).length - 1;
const drained = (name) => waitFor(async () => (await noticesOf(name)).some((each) => each.drained));
const untouched = async (name) => expect((await nodeOf(name)).spec.unschedulable).toBeUndefined();
const callsFor = (id, action) =>
  aws.calls.filter((call) => call.action.endsWith(action) && call.params.InstanceId === id);
const completions = (id) => callsFor(id, "CompleteLifecycleAction").map(({ error }) => error ?? "completed");
const instance = (id) => aws.instances().find((each) => each.id === id);
const reaches = (id, lifecycleState) => retry(() => expect(instance(id)).toMatchObject({ lifecycleState }));
const terminated = (id) => retry(() => expect(instance(id).state).toBe("terminated"));
const resize = (AutoScalingGroupName, DesiredCapacity) =>
  sandbox.autoScaling.setDesiredCapacity({ AutoScalingGroupName, DesiredCapacity });
const hook = (LifecycleTransition, fields = {}) => ({
  extra: {
    LifecycleHookSpecificationList: [{ LifecycleHookName: DRAIN_HOOK, LifecycleTransition, ...fields }],
  },
});

/** One managed machine, in a group called `app`, with a pod called `app`. */
async function machine(app, { blocked = false, ...group } = {}) {
  const [{ name, id }] = await sandbox.addGroup(app, { tags: MANAGED, ...group });
  await sandbox.apply(pod(app, { nodeName: name }), ...(blocked ? [budget(app, { minAvailable: 1 })] : []));
  await sandbox.readyPods(app, 1);
  return { name, id };
}

let serial = 0;
async function startOn(queue, env, options = {}) {
  const all = {
    QUEUE_URL: queue.url,
    SQS_MSG_VISIBILITY_TIMEOUT_SEC: "2",
    WEBHOOK_URL: receiver.url,
    ...env,
  };
  const controller = await sandbox.startNodetide([], {
    name: `controller-${++serial}`,
    env: all,
    ...options,
  });
  await logged(controller, /Reading the queue|taking no message/);
  return controller;
}

/** Resolves to a check that the message has been deleted, which its receipt handles tell. */
async function send(queue, message) {
  const MessageBody = typeof message === "string" ? message : JSON.stringify(message);
  const { MessageId } = await sandbox.sqs.sendMessage({ QueueUrl: queue.url, MessageBody });
  return () =>
    aws.calls
      .filter(({ action, error }) => action.startsWith("sqs:DeleteMessage") && !error)
      .flatMap(({ params }) => params.Entries)
      .some(({ ReceiptHandle }) => atob(ReceiptHandle).startsWith(MessageId));
}

const handled = async (queue, message) => waitFor(await send(queue, message));

describe("under the termination handler's role and policy, with its variables", () => {
  let queue;
  let controller;
  let port;
  const get = async (path) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
  const metric = async (pattern) =>
    Number(new RegExp(`^${pattern}.* (\\d+)$`, "m").exec(await get("/metrics"))?.[1] ?? 0);

  beforeAll(async () => {
    queue = await createEventQueue(aws, "handler", EVERYTHING);
    port = String(await freePort());
    const counted = aws.addBareInstances(3, { tags: MANAGED });
    await sandbox.addNode({ id: counted[0].id });
    const env = {
      ENABLE_SQS_TERMINATION_DRAINING: "true",
      AWS_ACCESS_KEY_ID: HANDLER,
      // The region is left to the queue's URL.
      AWS_REGION: "",
      QUEUE_URL: queue.url.replace(/\/\d{12}\//, "/us-east-1$&"),
      MANAGED_TAG: `${HANDLER}/managed`,
      MANAGED_ASG_TAG: "overridden",
      ENABLE_REBALANCE_MONITORING: "false",
      HEARTBEAT_INTERVAL: "-1",
      WORKERS: "10",
      TAINT_NODE: "true",
      EXCLUDE_FROM_LOAD_BALANCERS: "1",
      EMIT_KUBERNETES_EVENTS: "T",
      NODE_TERMINATION_GRACE_PERIOD: "2",
      ENABLE_PROBES_SERVER: "true",
      PROBES_SERVER_PORT: port,
      DASHBOARD_ADDRESS: `127.0.0.1:${await freePort()}`,
      ENABLE_PROMETHEUS_SERVER: "true",
      PROMETHEUS_SERVER_PORT: port,
    };
    controller = await startOn(queue, env, { token });
    return async () => {
      await controller.kill();
      await aws.call("events", "RemoveTargets", { Rule: "handler", Ids: ["queue"] });
    };
  });

  test("answers its probe, and counts tagged instances and Nodes", async () => {
    expect(await get("/healthz")).toBe('{"health":"OK"}');
    await retry(async () =>
      expect([await metric("nth_tagged_instances{"), await metric("nth_tagged_nodes{")]).toEqual([3, 1]),
    );
  });

  test("deletes test notifications and what concerns no managed instance, and counts no error", async () => {
    const [other] = await sandbox.addGroup("unmanaged");
    const messages = [
      TEST_NOTIFICATION,
      insideSns(TEST_NOTIFICATION),
      spotWarning(other.id),
      spotWarning("i-0123456789abcdef0"),
      spotWarning("not an id"),
    ];
    await Promise.all(messages.map((message) => handled(queue, message)));
    await untouched(other.name);
    expect(await metric('events_error_total{.*"SQS_MONITOR"')).toBe(0);
  });

  describe.concurrent("acts on", () => {
    test("a Spot warning, amid junk that keeps coming back, and on its duplicate only once", async () => {
      const junk = await Promise.all(["not json", '{"hello":"world"}'].map((body) => send(queue, body)));
      const { name, id } = await machine("spot");
      await waitFor(async () => (await metric('events_error_total{.*"SQS_MONITOR"')) >= 6);
      const warning = spotWarning(id);
      await Promise.all([handled(queue, warning), handled(queue, warning)]);
      expect(await sandbox.podsOn(name)).toEqual([]);
      await handled(queue, insideSns(warning));

      const eventId = `spot-itn-event-${Buffer.from(warning.id).toString("hex")}`;
      const { spec, metadata } = await nodeOf(name);
      expect(spec.taints).toContainEqual({
        key: `${HANDLER}/spot-itn`,
        value: eventId.slice(0, 63),
        effect: "NoSchedule",
      });
      expect(metadata.labels["node.kubernetes.io/exclude-from-external-load-balancers"]).toBe(HANDLER);
      const [{ deadline }] = await noticesOf(name);
      expect(Date.parse(deadline) - Date.parse(warning.time)).toBe(120_000);
      await retry(() =>
        expect(receiver.about(name)).toEqual([expect.stringContaining(`${eventId} - Kind: SPOT_ITN`)]),
      );
      await retry(async () => {
        const events = await kube.list(EVENTS, {
          fieldSelector: `involvedObject.name=${name},source=${HANDLER}`,
        });
        // Each duplicate runs the last step again, and its Event is counted.
        const reasons = events
          .filter(({ reason, count }) => count === 1 && !reason.endsWith("Error"))
          .map(({ reason }) => reason);
        expect(reasons.sort()).toEqual(["CordonAndDrain", "PostDrain", "PreDrain", "SpotInterruption"]);
      });
      expect(await metric('actions_total{.*"post-drain",node_status="success"')).toBeGreaterThan(0);
      expect(junk.map((isDeleted) => isDeleted())).toEqual([false, false]);
      expect(count(controller, "Leaving an unreadable message")).toBe(2);
    });

    test("a rebalance recommendation, for a Node that only its host name identifies", async () => {
      const [{ id, nodeName }] = aws.addBareInstances(1, { tags: MANAGED });
      const { name } = await sandbox.addNode({
        nodeName: nodeName.split(".")[0],
        providerId: "kind://docker/worker",
      });
      await sandbox.apply(pod("rebalance", { nodeName: name }));
      sandbox.aws.interrupt(id, "rebalance");
      await emptied(name);
      expect(await taintKeys(name)).toContain(`${HANDLER}/rebalance-recommendation`);
    });

    test("a termination hook that a budget blocks past the grace period, and completes it once", async () => {
      const { name, id } = await machine("blocked", { hookSeconds: 600, blocked: true });
      await resize("blocked", 0);
      await waitFor(() => receiver.about(name).length > 0);
      await logged(controller, "With sqs:ChangeMessageVisibility");
      expect(completions(id)).toEqual([]);
      await unblock("blocked");
      await terminated(id);
      expect(completions(id)).toEqual(["completed"]);
      expect(receiver.about(name).filter((each) => each.includes("ASG_LIFECYCLE"))).toHaveLength(1);
    });

    test.for(["sqs", "sns"])("a termination hook that also comes straight through %s", async (service) => {
      const { TopicArn } = await aws.call("sns", "CreateTopic", { Name: service });
      await aws.call("sns", "Subscribe", { TopicArn, Protocol: "sqs", Endpoint: queue.arn });
      const NotificationTargetARN = service === "sns" ? TopicArn : queue.arn;
      const RoleARN = "arn:aws:iam::123456789012:role/hooks";
      const { name, id } = await machine(service, hook(TERMINATING, { NotificationTargetARN, RoleARN }));
      await resize(service, 0);
      await terminated(id);
      expect(completions(id)).toEqual(["completed"]);
      await waitFor(() => receiver.about(name).length > 0);
      expect(receiver.about(name).filter((each) => each.includes("ASG_LIFECYCLE"))).toHaveLength(1);
    });

    test("a termination hook whose instance and Node are gone already, which would hold up its group", async () => {
      await sandbox.createGroup("gone", { size: 0, hookSeconds: 600, tags: MANAGED });
      const [{ id }] = aws.addBareInstances(1, { group: "gone" });
      await sandbox.ec2.terminateInstances({ InstanceIds: [id] });
      await retry(() => expect(completions(id)).toEqual(["completed"]));
    });

    test("a launch hook, once the Node is Ready", async () => {
      await sandbox.createGroup("launch", { size: 0, tags: MANAGED, ...hook(LAUNCHING) });
      const [{ id, nodeName }] = aws.addBareInstances(1, { group: "launch" });
      const isDeleted = await send(
        queue,
        hookEvent(id, { AutoScalingGroupName: "launch", LifecycleTransition: LAUNCHING }),
      );
      await logged(controller, new RegExp(`no Ready Node yet.*${id}`));
      expect(completions(id)).toEqual([]);
      await sandbox.addNode({ id, nodeName });
      // That message was made by hand, so AWS knows nothing of its token.
      await waitFor(isDeleted);
      await resize("launch", 2);
      const launched = (await waitFor(() => aws.instances("launch")[1])).id;
      await reaches(launched, "InService");
      expect(completions(launched)).toEqual(["completed"]);
    });

    test("a launch hook on the way into a pool, only once the pods that came meanwhile have left", async () => {
      await sandbox.createGroup("warming", { size: 0, max: 1, ...hook(LAUNCHING) });
      await sandbox.autoScaling.putWarmPool({ AutoScalingGroupName: "warming" });
      const { id, nodeName } = await waitFor(() => aws.instances("warming")[0]);
      await waitFor(() => nodeOf(nodeName));
      await sandbox.apply(pod("warming", { nodeName }), budget("warming", { minAvailable: 1 }));
      await sandbox.readyPods("warming", 1);
      // The tag comes only now, so that no message is acted on before the pod is there.
      const Tags = Object.entries(MANAGED).map(([Key, Value]) => ({ Key, Value }));
      await sandbox.ec2.createTags({ Resources: [id], Tags });
      const fields = {
        LifecycleTransition: LAUNCHING,
        Destination: "WarmPool",
        LifecycleActionToken: undefined,
      };
      await send(queue, hookEvent(id, { AutoScalingGroupName: "warming", ...fields }));
      await cordoned(nodeName);
      expect(completions(id)).toEqual([]);
      await unblock("warming");
      await reaches(id, "Warmed:Stopped");
      expect(await sandbox.podsOn(nodeName)).toEqual([]);
      await resize("warming", 1);
      await schedulable(nodeName);
    });

    test("a Health event for each of its instances, until it closes, removalBackoffs an operator's cordon", async () => {
      const [first, second] = await Promise.all([machine("health-1"), machine("health-2")]);
      await sandbox.kubectl("cordon", second.name);
      const news = (statusCode) => health([first.id, second.id], { eventArn: "arn:health:1", statusCode });
      await handled(queue, news("upcoming"));
      expect([await sandbox.podsOn(first.name), await sandbox.podsOn(second.name)]).toEqual([[], []]);
      await handled(queue, news("open"));
      expect(await noticesOf(first.name)).toHaveLength(1);
      await handled(queue, news("closed"));
      await schedulable(first.name);
      expect([(await nodeOf(second.name)).spec.unschedulable, await noticesOf(second.name)]).toEqual([
        true,
        [],
      ]);
      await handled(queue, news("upcoming"));
      await untouched(first.name);
    });

    test("scheduled maintenance, and lifts its marks after the reboot", async () => {
      const { name, id } = await machine("reboot");
      sandbox.interrupt(name, "maintenance");
      await drained(name);
      aws.endMaintenance(id, "completed");
      await schedulable(name);
    });

    test("a machine that stops, lifts its marks when it is started, and ignores the stop if it comes late", async () => {
      const { name, id } = await machine("stop");
      const late = stateChange(id, "stopping");
      await sandbox.autoScaling.suspendProcesses({
        AutoScalingGroupName: "stop",
        ScalingProcesses: ["ReplaceUnhealthy", "HealthCheck"],
      });
      await sandbox.ec2.stopInstances({ InstanceIds: [id] });
      await waitFor(async () => (await noticesOf(name)).length === 2);
      // Events and start times are in whole seconds, so only a start in a later second is known to be later.
      await waitFor(() => Date.now() >= Date.parse(late.time) + 1000);
      await sandbox.ec2.startInstances({ InstanceIds: [id] });
      await schedulable(name);
      await handled(queue, late);
      await untouched(name);
    });

    test("a return to the warm pool, and makes the Node schedulable when it is back in service", async () => {
      const { name, id } = await machine("pool", { hookSeconds: 600, max: 1 });
      await sandbox.autoScaling.putWarmPool({
        AutoScalingGroupName: "pool",
        InstanceReusePolicy: { ReuseOnScaleIn: true },
      });
      await resize("pool", 0);
      await reaches(id, "Warmed:Stopped");
      await waitFor(async () => (await noticesOf(name)).length === 3);
      expect(await sandbox.podsOn(name)).toEqual([]);
      await resize("pool", 1);
      await schedulable(name);
    });

    test("nothing of another cluster's, or of a NodeGroup's own hooks, and loses neither", async () => {
      const [elsewhere] = aws.addBareInstances(1, { tags: MANAGED });
      const { name, id } = await machine("own-hook");
      const isDeleted = await send(queue, hookEvent(elsewhere.id));
      await handled(queue, hookEvent(id, { LifecycleHookName: HOOKS.terminate }));
      await logged(controller, new RegExp(`no Node in this cluster.*${elsewhere.id}`));
      expect([isDeleted(), completions(elsewhere.id), completions(id)]).toEqual([false, [], []]);
      await untouched(name);
      await handled(queue, hookEvent(elsewhere.id, { Origin: "WarmPool" }));
      expect(completions(elsewhere.id)).toHaveLength(1);
    });

    test("an event that the agent reports too, with one notification", async () => {
      const { name, id } = await machine("both", { spot: true });
      const env = {
        NODE_NAME: name,
        INSTANCE_METADATA_URL: aws.metadataOf(id).url,
        WEBHOOK_URL: receiver.url,
      };
      const agent = await sandbox.startNodetide(["agent"], { env });
      await logged(agent, "Agent started");
      sandbox.interrupt(name, "spot");
      await Promise.all([drained(name), logged(agent, "successfully cordoned and drained")]);
      await logged(controller, new RegExp(`Post-drain.*${name}`));
      await agent.kill("SIGTERM");
      await retry(() => expect(receiver.about(name)).toHaveLength(1));
    });
  });

  test("cordons 30 nodes, and drains 20 of them, while budgets block the first ten", async () => {
    const fleet = aws.addBareInstances(30, { tags: MANAGED });
    await sandbox.apply(budget("stuck", { minAvailable: 10 }));
    await Promise.all(
      fleet.map(async ({ id, nodeName }, index) => {
        await sandbox.addNode({ id, nodeName });
        await sandbox.apply(pod(id, { nodeName, labels: { app: index < 10 ? "stuck" : "free" } }));
      }),
    );
    await Promise.all([sandbox.readyPods("stuck", 10), sandbox.readyPods("free", 20)]);
    for (const { id } of fleet) await send(queue, rebalance(id));
    for (const { nodeName } of fleet) await cordoned(nodeName);
    for (const { nodeName } of fleet.slice(10)) await drained(nodeName);
    await sandbox.readyPods("stuck", 10);
    await unblock("stuck");
    for (const { nodeName } of fleet.slice(0, 10)) await drained(nodeName);
  });

  test("has said once what more permission would bring, and stops cleanly", async () => {
    const once = [
      "Running alone",
      "Polling nodes",
      "Leaving NodeGroups alone",
      "With sqs:ChangeMessageVisibility",
      "--enable-rebalance-monitoring has no effect",
      "--managed-asg-tag is deprecated",
    ];
    expect(once.map((text) => [text, count(controller, text)])).toEqual(once.map((text) => [text, 1]));
    const expected = /has no effect|is deprecated|unreadable message|still trying/;
    const warnings = controller
      .logs()
      .split("\n")
      .filter((line) => / (WRN|ERR) /.test(line));
    expect(warnings.filter((line) => !expected.test(line))).toEqual([]);
    const denied = aws.calls.filter(
      ({ caller, error }) => caller === HANDLER && /Denied|Unauthorized/.test(error),
    );
    expect(denied.map(({ action }) => action)).toEqual(["sqs:ChangeMessageVisibilityBatch"]);
    expect(await controller.kill("SIGTERM")).toBe(0);
  });
});

describe("with full rights", () => {
  const HOOK_EVENTS = { source: ["aws.autoscaling"] };

  test("a dry run takes no message; then the next leader finishes a hook whose message has expired", async () => {
    const queue = await createEventQueue(aws, "resumed", HOOK_EVENTS);
    const { name, id } = await machine("resumed", { hookSeconds: 600, blocked: true });
    const since = aws.calls.length;
    const queueCalls = () =>
      aws.calls
        .slice(since)
        .filter(({ caller, action }) => caller === CONTROLLER && action.startsWith("sqs:"));
    await resize("resumed", 0);
    await reaches(id, "Terminating:Wait");
    const rehearsal = await startOn(queue, { DRY_RUN: "true" });
    // By then it leads, and has had an answer from AWS.
    await logged(rehearsal, new RegExp(`would label.*${name}`));
    await rehearsal.kill("SIGTERM");
    expect(queueCalls()).toEqual([]);

    const first = await startOn(queue, { LEADER_ELECT: "false" });
    await cordoned(name);
    expect(await noticesOf(name)).toMatchObject([{ origin: { hook: { name: DRAIN_HOOK } } }]);
    await waitFor(() => queueCalls().some(({ action }) => action === "sqs:ChangeMessageVisibilityBatch"));
    await first.kill();
    await sandbox.sqs.purgeQueue({ QueueUrl: queue.url });
    const next = await startOn(queue, { LEADER_ELECT: "false" });
    await unblock("resumed");
    await terminated(id);
    expect(completions(id)).toEqual(["completed"]);
    await next.kill();
  });

  test("completes a hook with no Node on request, but not while Nodes cannot be listed; retries a failed completion", async () => {
    const queue = await createEventQueue(aws, "no-node", HOOK_EVENTS);
    await sandbox.createGroup("no-node", { size: 0, hookSeconds: 600 });
    const [{ id }, other] = aws.addBareInstances(2, { group: "no-node" });
    const env = {
      DELETE_SQS_MSG_IF_NODE_NOT_FOUND: "true",
      CHECK_ASG_TAG_BEFORE_DRAINING: "false",
      USE_PROVIDER_ID: "true",
    };
    const controller = await startOn(queue, env, { token });
    await sandbox.kubectl("delete", "clusterrolebinding", HANDLER);
    await waitFor(() =>
      sandbox
        .clientFor(token)
        .list(NODES)
        .then(
          () => false,
          () => true,
        ),
    );
    await sandbox.autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: id,
      ShouldDecrementDesiredCapacity: true,
    });
    await logged(controller, /Acting on a message failed.*forbidden/);
    expect(completions(id)).toEqual([]);

    aws.settings.faults.push({
      kind: "serverError",
      action: "autoscaling:CompleteLifecycleAction",
      count: 3,
    });
    await grantHandlerRights(sandbox, aws);
    await terminated(id);
    await send(queue, rebalance(other.id));
    await waitFor(async () => (await queue.size()) === 0);
    await controller.kill();
  });

  test("without the right to complete a hook, still drains and says why; with --cordon-only, evicts nothing", async () => {
    const queue = await createEventQueue(aws, "cordon", HOOK_EVENTS);
    const { name, id } = await machine("cordon", { hookSeconds: 600 });
    const deny = { Effect: "Deny", Action: "autoscaling:CompleteLifecycleAction", Resource: "*" };
    aws.settings.policies.cordon = [{ Statement: [{ Effect: "Allow", Action: "*", Resource: "*" }, deny] }];
    const controller = await startOn(queue, {
      CORDON_ONLY: "true",
      AWS_ACCESS_KEY_ID: "cordon",
      LEADER_ELECT: "false",
    });
    await resize("cordon", 0);
    await logged(controller, "hook drain stays open. AWS denied autoscaling:CompleteLifecycleAction");
    expect(await taintKeys(name)).toContain(TAINTS.retiring);
    expect([await queue.size(), (await sandbox.podsOn(name)).length]).toEqual([1, 1]);
    delete aws.settings.policies.cordon;
    await terminated(id);
    // The pod was left in place because the user asked for that.
    sandbox.host.violations.length = 0;
    await controller.kill();
  });

  test("keeps each of a machine's two hooks alive while a budget blocks, and completes both", async () => {
    const queue = await createEventQueue(aws, "two-hooks", { source: ["nothing"] });
    const names = ["first", "second"];
    const LifecycleHookSpecificationList = names.map((LifecycleHookName) => ({
      LifecycleHookName,
      LifecycleTransition: TERMINATING,
    }));
    const { id } = await machine("two-hooks", { blocked: true, extra: { LifecycleHookSpecificationList } });
    const controller = await startOn(queue, { HEARTBEAT_INTERVAL: "30", LEADER_ELECT: "false" });
    await resize("two-hooks", 0);
    await reaches(id, "Terminating:Wait");
    // Messages that are an interval old are due a heartbeat at once.
    const time = new Date(Date.now() - 30_000);
    for (const LifecycleHookName of names) {
      const fields = {
        AutoScalingGroupName: "two-hooks",
        LifecycleHookName,
        LifecycleActionToken: undefined,
      };
      await send(queue, { ...hookEvent(id, fields), time });
    }
    await waitFor(() => callsFor(id, "Heartbeat").filter(({ error }) => !error).length >= 2);
    await unblock("two-hooks");
    await terminated(id);
    expect(completions(id)).toEqual(["completed", "completed"]);
    await controller.kill();
  });

  test("loses nothing of a burst when the leader is killed halfway", async () => {
    const env = { LEADER_ELECT_LEASE_DURATION: "4s", SQS_MSG_VISIBILITY_TIMEOUT_SEC: "3" };
    const result = await runBurst(sandbox, { name: "burst", count: 24, killLeader: true, env });
    expect(result).toMatchObject({ lost: 0, messagesLeft: 0 });
  });

  test("reads moto's SQS and EC2", async (context) => {
    const moto = await startMoto(context);
    context.onTestFinished(moto.close);
    const TagSpecifications = [
      { ResourceType: "instance", Tags: Object.entries(MANAGED).map(([Key, Value]) => ({ Key, Value })) },
    ];
    const { Instances } = await moto.ec2.runInstances({
      ImageId: "ami-12c6146b",
      MinCount: 1,
      MaxCount: 1,
      TagSpecifications,
    });
    const { InstanceId: id } = Instances[0];
    const { QueueUrl } = await moto.sqs.createQueue({ QueueName: "interruptions" });
    const { name } = await sandbox.addNode({ id });
    await sandbox.apply(pod("moto", { nodeName: name, stopSeconds: 3 }));
    await sandbox.readyPods("moto", 1);
    const controller = await startOn(
      { url: QueueUrl },
      { ...moto.env, LEADER_ELECT: "false", LABEL_NODES: "false" },
    );
    for (const message of [TEST_NOTIFICATION, spotWarning(id)])
      await moto.sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify(message) });
    await emptied(name);
    await retry(async () => {
      const { Attributes } = await moto.sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
      expect(Attributes).toMatchObject({
        ApproximateNumberOfMessages: "0",
        ApproximateNumberOfMessagesNotVisible: "0",
      });
    });
    expect(controller.logs()).not.toContain("failed");
    await controller.kill();
  });
});

test.concurrent.for([
  [{ QUEUE_URL: "" }, "Set --queue-url"],
  [{ QUEUE_URL: "my-queue" }, "use the queue's URL"],
  [{ QUEUE_URL: "http://127.0.0.1:1/0/queue.fifo" }, "Use a standard queue"],
  [{ AWS_REGION: "" }, "Set --aws-region"],
  [{ HEARTBEAT_UNTIL: "100" }, "needs --heartbeat-interval"],
  [{ HEARTBEAT_INTERVAL: "90", HEARTBEAT_UNTIL: "60" }, "no more than --heartbeat-until"],
])("refuses %o", async ([given, advice]) => {
  const env = { ENABLE_SQS_TERMINATION_DRAINING: "true", QUEUE_URL: "http://127.0.0.1:1/0/queue", ...given };
  expect(await sandbox.nodetide([], { env })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(advice),
  });
});
