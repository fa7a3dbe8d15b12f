// What aws-node-termination-handler's own end-to-end scripts check, and the agent's and the queue's tests do not.

import { readFileSync } from "node:fs";
import { afterAll, describe, expect, test } from "vitest";
import { recordOf } from "../../src/api/termination.ts";
import { variablesOf } from "../../src/cli/command.ts";
import { command as agent } from "../../src/cli/commands/agent.ts";
import { command as controller } from "../../src/cli/commands/controller.ts";
import { EVENTS } from "../../src/kube/resources.ts";
import { flagOf } from "../../src/runtime/settings.ts";
import { createEventQueue, HANDLER } from "../../src/sandbox/termination-handler.ts";
import { followDrains } from "../support/drains.ts";
import { pod, retry, useSandbox, waitFor } from "../support/sandbox.ts";
import { startReceiver } from "../support/webhook-receiver.ts";

const HANDLER_FLAGS = `
  aws-endpoint aws-region check-asg-tag-before-draining check-tag-before-draining
  complete-lifecycle-action-delay-seconds cordon-only delete-local-data delete-sqs-msg-if-node-not-found dry-run
  emit-kubernetes-events enable-asg-lifecycle-draining enable-out-of-service-taint enable-probes-server
  enable-prometheus-server enable-rebalance-draining enable-rebalance-monitoring enable-scheduled-event-draining
  enable-spot-interruption-draining enable-sqs-termination-draining exclude-from-load-balancers grace-period
  heartbeat-interval heartbeat-until ignore-daemon-sets json-logging kube-api-burst kube-api-qps
  kubernetes-events-extra-annotations kubernetes-service-host kubernetes-service-port log-format-version log-level
  managed-asg-tag managed-tag metadata-tries metadata-url node-name node-termination-grace-period pod-name
  pod-namespace pod-termination-grace-period probes-server-endpoint probes-server-port prometheus-server-port
  queue-url sqs-msg-visibility-timeout-sec taint-effect taint-node uptime-from-file use-apiserver-cache
  use-provider-id webhook-headers webhook-proxy webhook-template webhook-template-file webhook-url workers`;
const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";
const MODES = { metadata: agent, queue: controller };

const manual = readFileSync(
  new URL("../../docs/how-to/from-termination-handler.md", import.meta.url),
  "utf8",
);
const rows = [...manual.matchAll(/^\| `--(\S+)` \| `(\w+)` \| (?:`(\S+)` )?\| (\w+) \|/gm)].map(
  ([, flag, variable, shown = "", mode]) => ({ flag, variable, shown, mode }),
);
const settingOf = (command, flag) =>
  Object.entries(command.settings).find(([key, setting]) => flagOf(key, setting) === flag);

const sandbox = await useSandbox({ controller: false, agents: false });
const { kube, aws } = sandbox;
const receiver = await startReceiver();
afterAll(receiver.close);

const { nodeOf, taintKeys, podNames } = followDrains(sandbox);
const logged = (service, text) => retry(() => expect(service.logs()).toMatch(text));

/** A machine with a pod called `app`, and nodetide started on it as the handler would be. */
async function handlerOn(app, variables, group = {}) {
  const [{ name, id }] = await sandbox.addGroup(app, group);
  const metadata = aws.metadataOf(id);
  await sandbox.apply(pod(app, { nodeName: name }));
  const env = {
    NODE_NAME: name,
    INSTANCE_METADATA_URL: metadata.url,
    WEBHOOK_URL: receiver.url,
    ...variables,
  };
  const handler = await sandbox.startNodetide([], { name: app, env });
  await Promise.all([logged(handler, "Agent started"), sandbox.readyPods(app, 1)]);
  return { name, id, metadata, handler };
}

test("the manual lists every flag of the handler, with the variable and the default that the code has", () => {
  expect(rows.map(({ flag }) => flag).sort()).toEqual(HANDLER_FLAGS.trim().split(/\s+/));
  for (const { flag, variable, shown, mode } of rows) {
    for (const [name, command] of Object.entries(MODES)) {
      const [key, setting] = settingOf(command, flag);
      expect(variablesOf(command, key, setting), `${flag} in ${name} mode`).toContain(variable);
      if (mode === name || mode === "both") expect(setting.shownDefault ?? "", flag).toBe(shown);
    }
  }
});

describe.concurrent("in the handler's place, nodetide", () => {
  test.for(Object.keys(MODES))(
    "in %s mode warns once of each setting that the manual says has no effect",
    async (name) => {
      const idle = rows.filter(({ mode }) => mode !== name && mode !== "both");
      const sampleFor = ({ flag }) => {
        const { placeholder } = settingOf(MODES[name], flag)[1];
        return { URL: "http://127.0.0.1:1/unused", N: "2" }[placeholder] ?? "true";
      };
      const queue = await createEventQueue(aws, name, { source: ["nothing"] });
      const own =
        name === "queue"
          ? { QUEUE_URL: queue.url, LABEL_NODES: "0", FINISH_DRAINS: "0" }
          : { NODE_NAME: "absent" };
      const env = { ...Object.fromEntries(idle.map((row) => [row.variable, sampleFor(row)])), ...own };
      const started = await sandbox.startNodetide([name === "queue" ? "controller" : "agent"], { env });
      const warned = () => [...started.logs().matchAll(/WRN --(\S+) has no effect/g)].map(([, flag]) => flag);
      await retry(() => expect(warned().sort()).toEqual(idle.map(({ flag }) => flag).sort()));
      await started.kill();
    },
  );

  test("only logs maintenance and a rebalance recommendation in a dry run", async () => {
    const { name, handler } = await handlerOn("dry", { DRY_RUN: "true", ENABLE_REBALANCE_DRAINING: "true" });
    for (const kind of ["maintenance", "rebalance"]) sandbox.interrupt(name, kind);
    for (const reason of ["Maintenance", "Rebalance"])
      await logged(handler, new RegExp(`would have been cordoned and drained.*${reason}`));
    expect([(await nodeOf(name)).spec.unschedulable, await podNames(name), receiver.about(name)]).toEqual([
      undefined,
      ["dry"],
      [],
    ]);
  });

  test("with --cordon-only leaves the pod, and sets no out-of-service taint", async () => {
    const env = { CORDON_ONLY: "true", ENABLE_OUT_OF_SERVICE_TAINT: "true" };
    const { name, handler } = await handlerOn("cordon", env, { spot: true });
    sandbox.interrupt(name, "spot");
    await waitFor(() => receiver.about(name).length > 0);
    await handler.kill("SIGTERM");
    expect([(await nodeOf(name)).spec.unschedulable, await podNames(name)]).toEqual([true, ["cordon"]]);
    expect(await taintKeys(name)).not.toContain(OUT_OF_SERVICE);
  });

  test("drains on a rebalance recommendation, also with --use-apiserver-cache, and tells the pod", async () => {
    const env = {
      ENABLE_REBALANCE_DRAINING: "true",
      USE_APISERVER_CACHE: "true",
      EMIT_KUBERNETES_EVENTS: "true",
    };
    const { name } = await handlerOn("rebalance", env);
    sandbox.interrupt(name, "rebalance");
    await retry(async () => expect(await podNames(name)).toEqual([]));
    const fieldSelector = `involvedObject.name=rebalance,source=${HANDLER}`;
    await retry(async () =>
      expect(await kube.list(EVENTS, { fieldSelector })).toMatchObject([
        { reason: "PodEviction", metadata: { annotations: { node: name, app: "rebalance" } } },
      ]),
    );
  });

  test("lifts the out-of-service taint when maintenance is cancelled", async () => {
    const { name, id } = await handlerOn("cancelled", { ENABLE_OUT_OF_SERVICE_TAINT: "true" });
    sandbox.interrupt(name, "maintenance");
    await retry(async () => expect(await taintKeys(name)).toContain(OUT_OF_SERVICE));
    aws.endMaintenance(id, "canceled");
    await retry(async () => expect(await taintKeys(name)).toEqual([]));
  });

  test("takes a lifecycle state that lasts for one event", async () => {
    const { name, metadata } = await handlerOn("lifecycle", {}, { hookSeconds: 600 });
    await sandbox.autoScaling.setDesiredCapacity({ AutoScalingGroupName: "lifecycle", DesiredCapacity: 0 });
    await waitFor(() => receiver.about(name).length > 0);
    const polls = metadata.requestCount("target-lifecycle-state");
    await waitFor(() => metadata.requestCount("target-lifecycle-state") > polls + 2);
    expect([receiver.about(name).length, recordOf(await nodeOf(name), "agent").notices.length]).toEqual([
      1, 1,
    ]);
  });

  test("drains off the host network, where the reply with the token never arrives", async () => {
    const LaunchTemplateData = {
      ImageId: "ami-12c6146b",
      InstanceType: "m5.large",
      MetadataOptions: { HttpTokens: "optional" },
    };
    await sandbox.ec2.createLaunchTemplate({ LaunchTemplateName: "optional", LaunchTemplateData });
    const { name, metadata } = await handlerOn(
      "hops",
      {},
      { extra: { LaunchTemplate: { LaunchTemplateName: "optional" } } },
    );
    metadata.fault = { kind: "hang", path: "api/token" };
    metadata.revokeTokens();
    sandbox.interrupt(name, "spot");
    await retry(async () => expect(await podNames(name)).toEqual([]));
  });
});
