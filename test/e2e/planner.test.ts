import { beforeAll, describe, expect, test } from "vitest";
import { keyOf } from "../../src/api/objects.ts";
import { ZONE } from "../../src/api/well-known-labels.ts";
import { NODES, PODS } from "../../src/kube/resources.ts";
import { isUnschedulable } from "../../src/planner/demand.ts";
import { planScaleUp } from "../../src/planner/scale-up.ts";
import { templateFromNode } from "../../src/planner/template.ts";
import { avoids, group, snapshot, spreads } from "../../src/planner/testing/objects.ts";
import { ZONES } from "../../src/planner/testing/random.ts";
import { trimNode, trimPod } from "../../src/planner/trim.ts";
import { batches, describeDifference, differences } from "../soak/scheduler/compare.ts";
import { retry, useCluster } from "../support/cluster.ts";

describe("on random pods and nodes", () => {
  const seen = [];
  beforeAll(async () => {
    for await (const batch of batches(1, 100)) seen.push(batch);
  });

  test("the planner accepts exactly the nodes that kube-scheduler does", () => {
    expect(seen.flatMap(differences).map(describeDifference)).toEqual([]);
  });

  test.each([
    "allowedTopologies",
    "containerStatuses",
    "csiNodes",
    "deletionTimestamp",
    "ephemeral-storage",
    "hostIP",
    "hostPort",
    "initContainers",
    "matchFields",
    "matchLabels",
    "minDomains",
    "namespaceSelector",
    "nodeAffinity",
    "nodeAffinityPolicy",
    "nodeSelector",
    "nodeTaintsPolicy",
    "overhead",
    "phase",
    "podAffinity",
    "podAntiAffinity",
    "protocol",
    "restartPolicy",
    "taints",
    "tolerations",
    "topologySpreadConstraints",
    "volumeHandle",
    "accessModes",
    "volume.kubernetes.io/selected-node",
  ])("a planner that is blind to %s is caught", (field) => {
    const blind = (given) => ({
      csiNodes: [],
      ...JSON.parse(JSON.stringify(given, (key, value) => (key === field ? undefined : value))),
      leaving: given.leaving,
    });
    expect(seen.some(({ given, answers }) => differences({ given: blind(given), answers }).length > 0)).toBe(
      true,
    );
  });
});

const { kube, addNode, apply } = await useCluster();

/** Each trial has a namespace, and nodes labelled with its name that only its pods select. */
async function openTrial(namespace) {
  await apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace } },
  );
  return {
    addNode: ({ zone }) => addNode({ zone, labels: { trial: namespace } }),
    createPod: (name, { app, spec }) =>
      kube.create(PODS, {
        metadata: { name, namespace, labels: { app } },
        spec: { ...spec, nodeSelector: { trial: namespace } },
      }),
  };
}

async function look(namespace) {
  const [nodes, pods] = await Promise.all([kube.list(NODES), kube.list(PODS, { namespace })]);
  return snapshot({ nodes: nodes.map(trimNode), pods: pods.map(trimPod), groups: [] });
}

const sized = (cpu, more = {}) => ({
  containers: [{ name: "main", image: "app", resources: { requests: { cpu } } }],
  ...more,
});

test.each([
  ["plain", 12, sized("600m"), 3],
  ["apart", 4, sized("100m", avoids("apart")), 3],
  ["spread", 9, sized("900m", spreads("spread", ZONE, { minDomains: 3 })), 5],
])("the machines of one plan hold every pod of the workload %s", async (app, replicas, spec, machines) => {
  const trial = await openTrial(app);
  const first = await trial.addNode({ zone: "a" });
  await Promise.all(
    Array.from({ length: replicas }, (_, index) => trial.createPod(`p${index}`, { app, spec })),
  );
  const stuck = await retry(async () => {
    const seen = await look(app);
    expect(seen.pods.every((pod) => pod.spec.nodeName || isUnschedulable(pod))).toBe(true);
    return seen;
  });
  const known = templateFromNode(first.node);
  const templates = ZONES.map((zone) => ({ ...known, labels: { ...known.labels, [ZONE]: zone } }));
  const [growth] = planScaleUp({ ...stuck, groups: [group("g", { templates, nodes: [first.name] })] }).grow;
  expect(growth.count).toBe(machines);

  await Promise.all(growth.zones.map((zone) => trial.addNode({ zone })));
  await retry(async () => {
    expect((await look(app)).pods.filter((pod) => !pod.spec.nodeName).map(keyOf)).toEqual([]);
  });
});
