import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { nodeGroupCrd } from "../../src/api/crd.ts";
import { NODE_GROUPS, NODES, PODS, SECRETS } from "../../src/kube/resources.ts";
import { untolerated } from "../../src/planner/node-rules.ts";
import {
  CHART,
  containerOf,
  exampleValues,
  helm,
  installChart,
  NAMESPACE,
  renderChart,
  templateChart,
} from "../support/chart.ts";
import { pod, retry, useCluster, waitFor } from "../support/cluster.ts";

const cluster = await useCluster();
const { kube, kubectl } = cluster;

const EVERYTHING = {
  clusterName: "prod",
  flags: { "taint-node": true, "webhook-headers": { "X-Team": "a" } },
  webhook: { urlSecret: { name: "hook" }, templateConfigMap: { name: "hook" } },
  agent: { completeLifecycleHook: "drain", flags: { "heartbeat-until": 1_000_000, "log-level": null } },
  controller: {
    defaultTags: { team: "a,b", code: 7 },
    autoDiscovery: ["asg:tag=a", "asg:tag=b,c=d"],
    queueUrl: "https://sqs.us-east-1.amazonaws.com/123456789012/q",
    bootstrapTokens: true,
    startBeforeEvict: true,
    externalgrpc: { enabled: true, tlsSecret: "tls" },
    clusterApi: { enabled: true, kubeconfigSecret: { name: "management" } },
  },
  monitoring: {
    serviceMonitor: true,
    podMonitor: true,
    alerts: true,
    grafanaDashboard: true,
    labels: { release: "p" },
  },
};
const kindOf = (manifests, kind) => manifests.find((one) => one.kind === kind);
const variablesOf = (workload) =>
  Object.fromEntries(workload.spec.template.spec.containers[0].env.map(({ name, value }) => [name, value]));

describe.concurrent("rendering", () => {
  test("is the same each time, and passes Helm's lint", async () => {
    expect(await templateChart(EVERYTHING)).toBe(await templateChart(EVERYTHING));
    expect(await helm(cluster, ["lint", "--strict", CHART])).toContain("0 chart(s) failed");
  });

  test("has the version of the package", () => {
    const { version } = JSON.parse(readFileSync("package.json", "utf8"));
    expect(parse(readFileSync(`${CHART}/Chart.yaml`, "utf8"))).toMatchObject({
      version,
      appVersion: version,
    });
  });

  test("sets only variables that each command reads", async () => {
    const manifests = await renderChart({ ...EVERYTHING, awsRegion: "us-east-1" });
    for (const [command, kind] of [
      ["agent", "DaemonSet"],
      ["controller", "Deployment"],
    ]) {
      const known = (await cluster.nodetide([command, "--help"])).stdout.match(/[A-Z_]{4,}/g);
      expect(known).toEqual(expect.arrayContaining(Object.keys(variablesOf(kindOf(manifests, kind)))));
    }
  });

  test("keeps users' text and numbers as they are", async () => {
    const text = 'a: "b"\n{{ .Kind }} # c';
    const manifests = await renderChart({
      ...EVERYTHING,
      clusterName: text,
      flags: { ...EVERYTHING.flags, "webhook-template": text },
    });
    expect(kindOf(manifests, "DaemonSet").spec.template.spec.containers[0].args).toEqual([
      "agent",
      "--heartbeat-until=1000000",
      "--taint-node=true",
      '--webhook-headers={"X-Team":"a"}',
      `--webhook-template=${text}`,
    ]);
    expect(variablesOf(kindOf(manifests, "Deployment"))).toMatchObject({
      CLUSTER_NAME: text,
      DEFAULT_TAGS: "code=7,team=a\\,b",
    });
  });

  test("carries the alert rules and the Grafana dashboard whole", async () => {
    const manifests = await renderChart(EVERYTHING);
    const file = (name) => parse(readFileSync(`${CHART}/files/${name}`, "utf8"));
    expect(kindOf(manifests, "PrometheusRule")).toMatchObject({
      metadata: { labels: { release: "p" } },
      spec: file("alerts.yaml"),
    });
    expect(JSON.parse(kindOf(manifests, "ConfigMap").data["nodetide.json"])).toEqual(
      file("grafana-dashboard.json"),
    );
    const metrics = manifests.find(({ metadata }) => metadata.name === "nodetide-metrics");
    expect(metrics.metadata.labels).toMatchObject(
      kindOf(manifests, "ServiceMonitor").spec.selector.matchLabels,
    );
  });

  for (const [name, values, mode] of [
    ["by default", {}, "mark"],
    ["with flags for both processes", { flags: { "load-balancer-delay": "5s" } }, "mark"],
    ["with no controller", exampleValues("agent-only"), "drain"],
    ["with a controller that finishes no drains", { controller: { finishDrains: false } }, "drain"],
    [
      "with a controller that may refuse a drain",
      { controller: { flags: { "delete-local-data": false } } },
      "drain",
    ],
    ["with its own flags for draining", { agent: { flags: { "delete-local-data": false } } }, "drain"],
  ]) {
    test(`has the agent ${mode} ${name}`, async () => {
      const manifests = await renderChart(values);
      const role = manifests.find(
        ({ kind, metadata }) => kind === "ClusterRole" && /agent/.test(metadata.name),
      );
      const marks = String(mode === "mark");
      expect(variablesOf(kindOf(manifests, "DaemonSet"))).toMatchObject({
        MARK_ONLY: marks,
        EVICT_BY_TAINT: marks,
      });
      expect(/pod/.test(JSON.stringify(role.rules))).toBe(mode === "drain");
    });
  }

  const refusals = [
    ["a FIFO queue", { controller: { queueUrl: "https://q/1/q.fifo" } }, "standard queue"],
    ["a handler's value", { enableSqsTerminationDraining: true }, "enableSqsTerminationDraining"],
    ["a misspelt flag", { agent: { flags: { "taint-nod": true } } }, "taint-nod"],
    ["one process's flag for both", { flags: { "join-timeout": "1m" } }, "join-timeout"],
    [
      "a flag that would need other rights",
      { controller: { flags: { "queue-url": "x" } } },
      "The chart sets --queue-url",
    ],
    [
      "marks that nobody acts on",
      { agent: { mode: "mark" }, controller: { enabled: false } },
      "nothing would drain",
    ],
    [
      "a variable that the chart sets",
      { agent: { extraEnv: [{ name: "DRY_RUN", value: "true" }] } },
      "from extraEnv",
    ],
    ["externalgrpc open to all", { controller: { externalgrpc: { enabled: true } } }, "tlsSecret"],
    [
      "a queue with no controller",
      { controller: { enabled: false, queueUrl: "https://q/1/q" } },
      "controller.enabled",
    ],
    [
      "one account for both",
      { agent: { serviceAccount: { name: "nodetide-controller" } } },
      "different values",
    ],
  ];
  for (const [name, values, message] of refusals) {
    test(`refuses ${name}`, () => expect(templateChart(values)).rejects.toThrow(message));
  }
});

/** The admission policies take a moment to come into force, and to leave it. */
const refused = (call, message) => retry(() => expect(call()).rejects.toThrow(message));
const label = (client, node, key = "a") =>
  client.patch(NODES, node, { metadata: { labels: { [key]: "b" } } });
const evictAll = { spec: { taints: [{ key: "x", effect: "NoExecute" }] } };
const podsOf = (component, count) =>
  waitFor(async () => {
    const pods = await kube.list(PODS, { labelSelector: `app.kubernetes.io/component=${component}` });
    return pods.filter(({ status }) => status.phase === "Running").length === count && pods;
  });
/** Its writes pass admission and store nothing: one that slipped by would leave its repeats nothing to refuse. */
const clientOf = async (account, boundTo) =>
  cluster.clientFor(await cluster.serviceAccountToken(NAMESPACE, account, boundTo), { dryRun: true });

describe("installed with only a cluster name", () => {
  test("runs an agent on every node and two controllers apart, which a drained node does not take", async () => {
    await Promise.all(["own", "other"].map((nodeName) => cluster.addNode({ nodeName })));
    await cluster.addNode({
      nodeName: "drained",
      cpus: 64,
      taints: [{ key: "nodetide.io/retiring", effect: "NoSchedule" }],
    });
    const hybrid = { "eks.amazonaws.com/compute-type": "hybrid" };
    await cluster.addNode({
      nodeName: "hybrid",
      labels: hybrid,
      taints: [{ key: "far", effect: "NoSchedule" }],
    });
    await helm(cluster, ["install", "nodetide", CHART, "--set", "clusterName=sandbox"]);
    await podsOf("agent", 3);
    expect(await cluster.podsOn("hybrid")).toEqual([]);
    expect((await podsOf("controller", 2)).map(({ spec }) => spec.nodeName).sort()).toEqual(["other", "own"]);
    expect(await kube.list(NODE_GROUPS)).toEqual([]);
    expect(await kubectl("get", "crd", "-o", "name")).toContain(nodeGroupCrd().metadata.name);
  });

  test("has pods that answer their probes", async () => {
    for (const [component, count] of [
      ["agent", 3],
      ["controller", 2],
    ]) {
      const [running] = await podsOf(component, count);
      const { args, env } = await containerOf(cluster, running);
      const token = await cluster.serviceAccountToken(NAMESPACE, running.spec.serviceAccountName, {
        kind: "Pod",
        name: running.metadata.name,
      });
      const service = await cluster.startNodetide(args, { token, env: { ...env, DASHBOARD_ADDRESS: "off" } });
      const { startupProbe, livenessProbe, readinessProbe = livenessProbe } = running.spec.containers[0];
      for (const { httpGet } of [startupProbe, livenessProbe, readinessProbe]) {
        await waitFor(
          async () => (await fetch(`http://127.0.0.1:${env.PROBES_SERVER_PORT}${httpGet.path}`)).ok,
        );
      }
      await service.kill();
    }
  });

  test("gives an agent no right over pods", async () => {
    const as = `--as=system:serviceaccount:${NAMESPACE}:nodetide-agent`;
    const rights = await kubectl("auth", "can-i", "--list", as);
    expect([/nodes/.test(rights), /pod/.test(rights)]).toEqual([true, false]);
  });

  test("runs the controller where only a control-plane node is left", async () => {
    const taints = [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }];
    const [{ spec }] = await podsOf("controller", 2);
    expect(untolerated(spec.tolerations, taints)).toBeUndefined();
  });

  for (const kind of ["Pod", "Node"]) {
    test(`confines an agent that drains, whose token is bound to its ${kind}`, async () => {
      await installChart(cluster, {
        agent: { mode: "drain", updateStrategy: { type: "OnDelete", rollingUpdate: null } },
      });
      const [own] = (await podsOf("agent", 3)).filter(({ spec }) => spec.nodeName === "own");
      const agent = await clientOf("nodetide-agent", {
        kind,
        name: kind === "Pod" ? own.metadata.name : "own",
      });
      const [mine, theirs, unplaced] = ["own", "other", "nowhere"].map((node) =>
        pod(
          `${node}-${kind.toLowerCase()}`,
          node === "nowhere" ? { nodeSelector: { no: "such" } } : { nodeName: node },
        ),
      );
      await cluster.apply(mine, theirs, unplaced);

      await refused(() => label(agent, "other"), "only its own Node");
      await refused(() => agent.delete(PODS, theirs.metadata), "only the pods of its own node");
      await expect(agent.delete(PODS, unplaced.metadata)).rejects.toThrow("only the pods of its own node");
      await expect(label(agent, "own", "node-restriction.kubernetes.io/pci")).rejects.toThrow(
        "node-restriction",
      );
      await expect(agent.delete(NODES, "own")).rejects.toThrow("cannot delete");
      expect((await label(agent, "own")).metadata.labels.a).toBe("b");
      expect(await agent.delete(PODS, mine.metadata)).toBe(true);
    });
  }

  test("lets a token that is bound to no node write to none", async () => {
    await expect(label(await clientOf("nodetide-agent"), "own", "c")).rejects.toThrow("bound to a node");
  });
});

test("the pods meet the restricted Pod Security standard, once off the host's network", async () => {
  await kubectl("create", "namespace", "strict");
  await kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted");
  await retry(() => kubectl("-n", "strict", "get", "serviceaccount", "default"));
  const rehearsal = cluster.clientFor(cluster.controlPlane.tokens.admin, { dryRun: true });
  const create = ({ spec: { template } }, name) =>
    rehearsal.create(PODS, {
      metadata: { name, namespace: "strict" },
      spec: { ...template.spec, serviceAccountName: "default" },
    });
  // First, because only a refusal shows that the standard is in force.
  const onHost = kindOf(await renderChart(), "DaemonSet");
  await refused(() => create(onHost, "host"), "hostNetwork");
  const manifests = await renderChart({ ...EVERYTHING, agent: { hostNetwork: false } });
  for (const kind of ["DaemonSet", "Deployment"]) {
    const { spec } = await create(kindOf(manifests, kind), kind.toLowerCase());
    expect(spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(true);
  }
});

describe("an install that is not to evict", () => {
  /** The API server authorises from a cache, which follows a role's change. */
  const losesRights = (account, rights) =>
    retry(async () => {
      const as = `--as=system:serviceaccount:${NAMESPACE}:${account}`;
      expect(await kubectl("auth", "can-i", "--list", as)).not.toMatch(rights);
    });

  test("for labels, may write its labels and nothing else", async () => {
    const controller = await clientOf("nodetide-controller");
    const foreignLabel = () => label(controller, "own", "team");
    await foreignLabel();
    await installChart(cluster, exampleValues("labels-only"));
    await losesRights("nodetide-controller", /pods|delete|nodegroups.*status/);
    await refused(foreignLabel, "only its own labels");
    await expect(controller.patch(NODES, "own", evictAll)).rejects.toThrow("only its own labels");
    await label(controller, "own", "nodetide.io/lifecycle");
    const zone = "topology.kubernetes.io/zone";
    await expect(label(controller, "own", zone)).rejects.toThrow("only its own labels");
    await kube.create(NODES, { metadata: { name: "zoneless" } });
    await label(controller, "zoneless", zone);
  });

  test("for tags, may write to no Node and no pod", async () => {
    await installChart(cluster, exampleValues("tags-only"));
    await losesRights("nodetide-controller", /pods|delete|patch/);
  });

  test("gives an agent that labels no right over pods, taints or cordons", async () => {
    await installChart(cluster, { agent: { mode: "label" } });
    await losesRights("nodetide-agent", /pods/);
    const agent = await clientOf("nodetide-agent", { kind: "Node", name: "drained" });
    const cordon = () => agent.patch(NODES, "drained", { spec: { unschedulable: true } });
    await refused(cordon, "may not taint or cordon");
  });
});

test("the right to make join tokens reaches no other Secret", async () => {
  await installChart(cluster, { ...EVERYTHING, monitoring: { grafanaDashboard: true } });
  const controller = await clientOf("nodetide-controller");
  await refused(
    () => controller.create(SECRETS, { metadata: { generateName: "a", namespace: NAMESPACE } }),
    "no other Secret",
  );
  const { metadata } = await kube.create(SECRETS, { metadata: { name: "theirs", namespace: NAMESPACE } });
  await expect(controller.delete(SECRETS, metadata)).rejects.toThrow("no other Secret");
  await expect(controller.get(SECRETS, metadata)).rejects.toThrow("cannot get");
});
