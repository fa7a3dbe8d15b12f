// The image and the chart's defaults, on real kubelets. The tests are one story, and run in order.
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { LABELS, TAINTS } from "../../src/api/marks.ts";
import { taintOf } from "../../src/api/objects.ts";
import { LEASES, NODES, PODS } from "../../src/kube/resources.ts";
import { createAutoScalingGroup } from "../../src/sandbox/auto-scaling-groups.ts";
import { CLUSTER_TAG, installChart, NAMESPACE } from "../support/chart.ts";
import { budget, isReady, nodeGroup, pod, retry, waitFor } from "../support/cluster.ts";
import { startRealAws } from "./support/cloud.ts";
import { useRealCluster } from "./support/cluster.ts";
import { BUSYBOX, buildNodetide } from "./support/images.ts";
import { httpService, sendRequests } from "./support/traffic.ts";

const MIB = 2 ** 20;
const LIMITS = { agent: 192 * MIB, controller: 2048 * MIB };

const [cluster] = await Promise.all([useRealCluster(40), buildNodetide()]);
const { kube } = cluster;
const { aws, host, machines, pods, values } = await startRealAws(cluster);
afterAll(() => aws.close());

const machineOf = (one) => machines.get(one.spec.nodeName);
const componentOf = (one) => one.metadata.labels?.["app.kubernetes.io/component"];
const everyOwnPod = () => [...pods.values()].filter(componentOf);
const statusOf = (pid) => readFileSync(`/proc/${pid}/status`, "utf8");

beforeEach(({ onTestFailed }) =>
  onTestFailed(async () => {
    console.error(await cluster.kubectl("get", "nodegroups,nodes,pods", "--all-namespaces", "--output=wide"));
    for (const one of everyOwnPod())
      console.error(`--- ${one.metadata.name}\n${machineOf(one)?.logsOf(one).slice(-5000)}`);
  }),
);

/** The most that any pod of each kind has held, in bytes. A pod's figures go with it, so they are read as it runs. */
const peaks = { agent: { resident: 0, charged: 0 }, controller: { resident: 0, charged: 0 } };
const sampling = setInterval(() => {
  for (const one of everyOwnPod()) {
    const container = machineOf(one)?.containerOf(one);
    const peak = peaks[componentOf(one)];
    peak.charged = Math.max(peak.charged, container?.peakCharged ?? 0);
    peak.resident = Math.max(peak.resident, container?.peakResident ?? 0);
  }
}, 500);
afterAll(() => clearInterval(sampling));

const ownPods = (component, count) =>
  waitFor(async () => {
    const all = await kube.list(PODS, { labelSelector: `app.kubernetes.io/component=${component}` });
    const ready = all.filter((one) => isReady(one) && !one.metadata.deletionTimestamp);
    return ready.length === count && ready;
  });

const openNodes = (count) =>
  waitFor(async () => {
    const nodes = await kube.list(NODES);
    return nodes.length === count && nodes.every((node) => isReady(node) && !node.spec.taints) && nodes;
  });

const declare = (minSize, disruption) =>
  cluster.apply(
    nodeGroup("web", {
      aws: { autoScalingGroup: "web" },
      autoscaling: { minSize, maxSize: 4, scaleDownAfter: "2s" },
      disruption,
    }),
  );

/** The hardest node to lose: the one that the leading controller runs on. */
const leadersNode = () =>
  waitFor(async () => {
    const holders = (await kube.list(LEASES, { namespace: NAMESPACE })).map(
      ({ spec }) => spec.holderIdentity ?? "",
    );
    const controllers = await ownPods("controller", 2);
    const leader = controllers.find(({ metadata }) =>
      holders.some((holder) => holder.startsWith(metadata.name)),
    );
    return leader?.spec.nodeName;
  });

const interrupt = (node) => aws.interrupt(machines.get(node).spec.id, "spot");
const isOff = (node) => !host.find(node);

/** Three services with a pod on `node`, under requests while `disturb` runs. No request to the pair may fail. */
async function underRequests(story, node, disturb, { startsFirst = false } = {}) {
  const preferring = (term) => ({
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, ...term }],
  });
  const topologyKey = "kubernetes.io/hostname";
  const here = {
    nodeAffinity: preferring({
      preference: { matchExpressions: [{ key: topologyKey, operator: "In", values: [node] }] },
    }),
  };
  const pair = `${story}-two-replicas`;
  const apart = {
    podAntiAffinity: preferring({
      podAffinityTerm: { topologyKey, labelSelector: { matchLabels: { app: pair } } },
    }),
  };
  const services = Object.entries({
    [pair]: { replicas: 2, preStopSeconds: 5, affinity: apart },
    [`${story}-one-replica`]: { replicas: 1, preStopSeconds: 5, affinity: here },
    [`${story}-one-replica-no-hook`]: { replicas: 1, preStopSeconds: 0, affinity: here },
  });
  const allReady = async () =>
    (await Promise.all(services.map(([name, { replicas }]) => cluster.readyPods(name, replicas)))).flat();
  await cluster.apply(
    ...services.flatMap(([name, options]) => httpService(name, options)),
    budget(pair, { minAvailable: 1 }),
    ...(startsFirst ? [budget(`${story}-one-replica`, { minAvailable: 1 })] : []),
  );
  const leaving = (await allReady()).filter(({ spec }) => spec.nodeName === node);
  expect(leaving.map(({ metadata }) => metadata.labels.app)).toEqual(services.map(([name]) => name));

  const stops = await Promise.all(
    services.map(([name, { replicas }]) => sendRequests(cluster, name, replicas)),
  );
  await disturb();
  const lastOf = ({ metadata }) => pods.get(metadata.uid);
  await waitFor(() => leaving.every((one) => lastOf(one).status.phase !== "Running"));
  await allReady();
  const results = await Promise.all(stops.map((stop) => stop()));

  const lines = results.map(
    ({ sent, failures }, index) => `${services[index][0]}: ${failures.length} of ${sent} requests failed`,
  );
  console.log(lines.join("\n"));
  expect(results[0].failures).toEqual([]);
  if (startsFirst) expect(results[1].failures).toEqual([]);
  expect(leaving.map((one) => lastOf(one).status.phase)).toEqual(["Succeeded", "Succeeded", "Succeeded"]);
  await cluster.kubectl("delete", "deployments,poddisruptionbudgets", "--all", "--wait=false");
  return leaving.map(lastOf);
}

const disruptionOf = ({ status }) =>
  status.conditions.find(({ type }) => type === "DisruptionTarget")?.reason;
const EVICTED = Array(3).fill("EvictionByEvictionAPI");

beforeAll(async () => {
  await createAutoScalingGroup(aws.env, "web", {
    size: 2,
    spot: true,
    zones: ["us-east-1a"],
    tags: CLUSTER_TAG,
  });
  await openNodes(2);
  await installChart(cluster, { ...values, controller: { ...values.controller, startBeforeEvict: true } });
  await declare(2);
});

test("agent and controller run unprivileged, on a read-only file system, within the chart's limits", async () => {
  for (const one of [...(await ownPods("agent", 2)), ...(await ownPods("controller", 2))]) {
    const { pid, limit } = machineOf(one).containerOf(one);
    expect(limit).toBe(LIMITS[componentOf(one)]);
    for (const line of [/^Uid:(\t65532){4}$/m, /^CapEff:\t0+$/m, /^NoNewPrivs:\t1$/m, /^Seccomp:\t2$/m]) {
      expect(statusOf(pid)).toMatch(line);
    }
    expect(() => writeFileSync(`/proc/${pid}/root/app/probe`, "")).toThrow(/EROFS/);
  }
  await retry(async () => {
    for (const { metadata } of await kube.list(NODES)) {
      expect(metadata.labels).toMatchObject({
        [LABELS.instanceId]: machines.get(metadata.name).spec.id,
        [LABELS.lifecycle]: "spot",
        [LABELS.nodeGroup]: "web",
      });
    }
  });
});

test("each replica serves the dashboard through kubectl port-forward, on another local port", async ({
  onTestFinished,
}) => {
  for (const { metadata } of await ownPods("controller", 2)) {
    const args = [
      `--kubeconfig=${cluster.kubeconfig}`,
      `--namespace=${NAMESPACE}`,
      "port-forward",
      metadata.name,
      ":8090",
    ];
    const kubectl = spawn(cluster.binaries.kubectl, args, { stdio: ["ignore", "pipe", "inherit"] });
    onTestFinished(() => void kubectl.kill());
    let printed = "";
    kubectl.stdout.on("data", (data) => (printed += data));
    const [, port] = await waitFor(() => /127\.0\.0\.1:(\d+) -> 8090/.exec(printed));
    const origin = `http://localhost:${port}`;
    expect(await (await fetch(origin)).text()).toContain("<title>nodetide</title>");
    await retry(async () => {
      const { report } = await (await fetch(`${origin}/api/view`, { headers: { origin } })).json();
      expect(report.gaps).toEqual([]);
      expect(report.groups).toMatchObject([{ name: "web", counts: { Ready: 2 } }]);
    });
  }
});

test("the token in an agent's pod can change its own Node, but no other Node and no pod", async () => {
  const [own, other] = await ownPods("agent", 2);
  const { pid } = machineOf(own).containerOf(own);
  const agent = cluster.clientFor(
    readFileSync(`/proc/${pid}/root/var/run/secrets/kubernetes.io/serviceaccount/token`, "utf8"),
  );
  const change = ({ spec }) =>
    agent.patch(NODES, spec.nodeName, { metadata: { annotations: { test: String(Date.now()) } } });
  await change(own);
  await retry(() => expect(change(other)).rejects.toThrow("may change only its own Node"));
  await expect(agent.list(PODS)).rejects.toMatchObject({ status: 403 });
  const path = `/api/v1/namespaces/${NAMESPACE}/pods/${other.metadata.name}/eviction`;
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: other.metadata.name } };
  await expect(agent.request({ method: "POST", path, body })).rejects.toMatchObject({ status: 403 });
});

test("the kernel here enforces a memory limit", async () => {
  const filling = (name, size) => {
    const command = ["dd", "if=/dev/zero", "of=/dev/null", `bs=${size}`, "count=1"];
    const containers = [{ name, image: BUSYBOX, command, resources: { limits: { memory: "64Mi" } } }];
    return pod(name, { spec: { containers, restartPolicy: "Never" } });
  };
  const both = [filling("within", "32M"), filling("beyond", "128M")];
  await cluster.apply(...both);
  const exitCode = ({ metadata }) =>
    waitFor(
      async () => (await kube.get(PODS, metadata)).status.containerStatuses?.[0].state.terminated?.exitCode,
    );
  expect(await Promise.all(both.map(exitCode))).toEqual([0, 137]);
});

test("a request that finds no server counts as failed", async () => {
  const [, service] = httpService("deaf", { replicas: 1, preStopSeconds: 0, affinity: {} });
  const containers = [{ name: "main", image: BUSYBOX }];
  await cluster.apply(service, pod("deaf", { graceSeconds: 1, spec: { containers } }));
  const { failures } = await (await sendRequests(cluster, "deaf", 1))();
  expect(failures).toContain("ECONNREFUSED");
  await cluster.kubectl("delete", "pods", "--all", "--wait=false");
});

test("a Spot notice for the leader's node costs two replicas no request, and the node is replaced", async () => {
  const node = await leadersNode();
  const left = await underRequests("spot", node, async () => {
    interrupt(node);
    await waitFor(() => isOff(node), { timeoutMs: 150_000 });
  });
  expect(left.map(disruptionOf)).toEqual(EVICTED);
  expect(host.undrained).toEqual([]);
  await openNodes(2);
});

test("nor does a scale-down of the leader's node, where startBeforeEvict covers one replica too", async () => {
  const node = await leadersNode();
  const other = (await openNodes(2)).find(({ metadata }) => metadata.name !== node).metadata.name;
  await cluster.kubectl(
    "annotate",
    "node",
    other,
    "cluster-autoscaler.kubernetes.io/scale-down-disabled=true",
  );
  const shrink = async () => {
    await declare(1, { startBeforeEvict: true });
    await waitFor(() => isOff(node));
  };
  const left = await underRequests("scale-down", node, shrink, { startsFirst: true });
  expect(left.map(disruptionOf)).toEqual(EVICTED);
  expect(host.undrained).toEqual([]);
  await openNodes(1);
});

test("nor does a Spot notice with no controller: the agent's taint empties the node in time", async () => {
  await declare(2);
  const [{ metadata }] = await openNodes(2);
  const node = metadata.name;
  await cluster.kubectl(
    "scale",
    "deployment/nodetide-controller",
    `--namespace=${NAMESPACE}`,
    "--replicas=0",
  );
  const isController = (one) => componentOf(one) === "controller";
  await waitFor(() => !everyOwnPod().some((one) => isController(one) && machineOf(one)?.containerOf(one)));
  await ownPods("agent", 2);
  // The agent waits for a controller through nearly half of the notice.
  aws.settings.spotNoticeSeconds = 70;
  const left = await underRequests("no-controller", node, async () => interrupt(node));
  expect(left.map(disruptionOf)).toEqual(Array(3).fill("DeletionByTaintManager"));
  expect(taintOf(await kube.get(NODES, node), TAINTS.evicting)).toMatchObject({ effect: "NoExecute" });
  expect(isOff(node)).toBe(false);
  await ownPods("agent", 2);
});

test("through all that, no probe or limit restarted a container, and none came near its limit", () => {
  const restarted = everyOwnPod().filter(({ status }) => status.containerStatuses?.[0].restartCount > 0);
  expect(restarted.map(({ metadata }) => metadata.name)).toEqual([]);
  for (const [component, { resident, charged }] of Object.entries(peaks)) {
    const inMib = (bytes) => `${Math.round(bytes / MIB)} MiB`;
    console.log(
      `${component}: at most ${inMib(resident)} resident and ${inMib(charged)} charged to its cgroup, of ${inMib(LIMITS[component])}`,
    );
    expect(resident).toBeGreaterThan(0);
    expect(resident).toBeLessThan(LIMITS[component] * 0.75);
  }
});
