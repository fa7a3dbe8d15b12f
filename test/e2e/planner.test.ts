import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { keyOf } from "../../src/api/objects.ts";
import { ZONE } from "../../src/api/well-known-labels.ts";
import { NAMESPACES, NODES, PODS, VOLUME_CLAIMS, VOLUMES } from "../../src/kube/resources.ts";
import { Cluster } from "../../src/planner/cluster.ts";
import { isUnschedulable } from "../../src/planner/demand.ts";
import { fits } from "../../src/planner/need.ts";
import { planScaleUp } from "../../src/planner/scale-up.ts";
import { templateFromNode } from "../../src/planner/template.ts";
import { avoids, group, snapshot, spreads, UNSCHEDULABLE } from "../../src/planner/testing/objects.ts";
import { anyHardware, anyWorkload, ZONES } from "../../src/planner/testing/random.ts";
import { trimNode, trimPod } from "../../src/planner/trim.ts";
import { eventually, useCluster } from "../support/cluster.ts";

const { kube, addNode, apply } = await useCluster();

const { PLANNER_SEEDS = 8, PLANNER_FIRST_SEED = 1 } = process.env;
const SEEDS = Array.from({ length: Number(PLANNER_SEEDS) }, (_, index) => Number(PLANNER_FIRST_SEED) + index);
const STORAGE = { accessModes: ["ReadWriteMany"], storageClassName: "" };

/** Each trial has a namespace, and nodes labelled with its name that only its pods select. */
async function openTrial(namespace) {
  await apply(
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace } },
  );
  return {
    addNode: ({ labels, cpus = 2, ...hardware }) =>
      addNode({ ...hardware, cpus, memoryMiB: cpus * 4096, labels: { ...labels, trial: namespace } }),
    createPod: (name, { app, spec }) =>
      kube.create(PODS, {
        metadata: { name, namespace, labels: { app } },
        spec: { ...spec, nodeSelector: { ...spec.nodeSelector, trial: namespace } },
      }),
    /** A claim named after each zone, bound to the volume there. */
    createClaim: (zone) =>
      kube.create(VOLUME_CLAIMS, {
        metadata: { name: zone, namespace, annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
        spec: { ...STORAGE, volumeName: `${namespace}-${zone}`, resources: { requests: { storage: "1Gi" } } },
      }),
  };
}

/** All at the start: the controller marks a claim as lost if it has yet to see its volume. */
beforeAll(async () => {
  for (const namespace of SEEDS.map((seed) => `seed-${seed}`)) {
    for (const zone of ZONES) {
      const name = `${namespace}-${zone}`;
      const terms = [{ matchExpressions: [{ key: ZONE, operator: "In", values: [zone] }] }];
      await kube.create(VOLUMES, {
        metadata: { name },
        spec: {
          ...STORAGE,
          capacity: { storage: "1Gi" },
          csi: { driver: "disk.example.com", volumeHandle: name },
          nodeAffinity: { required: { nodeSelectorTerms: terms } },
        },
      });
    }
  }
  await eventually(async () =>
    (await kube.list(VOLUMES)).every(({ status }) => status.phase === "Available"),
  );
});

async function look(namespace) {
  const [nodes, pods, namespaces, volumes, volumeClaims] = await Promise.all([
    kube.list(NODES),
    kube.list(PODS, { namespace }),
    kube.list(NAMESPACES),
    kube.list(VOLUMES),
    kube.list(VOLUME_CLAIMS, { namespace }),
  ]);
  return snapshot({
    nodes: nodes.map(trimNode),
    pods: pods.map(trimPod),
    namespaces,
    volumes,
    volumeClaims,
    groups: [],
  });
}

/** Every node that the planner would let the one pending pod onto. */
function acceptedNodes(given) {
  const cluster = new Cluster(given);
  const need = cluster.needOf(cluster.pending[0]);
  return [...cluster.nodes.values()].filter((bin) => fits(need, bin)).map(({ name }) => name);
}

const outcomes = { bound: 0, refused: 0 };

test.each(SEEDS)("the scheduler binds exactly the pods that the planner says fit: seed %i", async (seed) => {
  const namespace = `seed-${seed}`;
  const trial = await openTrial(namespace);
  await Promise.all([
    ...ZONES.map(trial.createClaim),
    ...fc.sample(anyHardware, { seed, numRuns: 5, unbiased: true }).map(trial.addNode),
  ]);
  const cluster = await look(namespace);
  const running = [];

  for (const [index, { app, spec }] of fc
    .sample(anyWorkload, { seed, numRuns: 40, unbiased: true })
    .entries()) {
    const volumes =
      index % 8 === 7 ? [{ name: "data", persistentVolumeClaim: { claimName: ZONES[index % 3] } }] : [];
    const created = await trial.createPod(`p${index}`, { app, spec: { ...spec, volumes } });
    const pods = [...running, trimPod({ ...created, status: UNSCHEDULABLE })];
    const placed = planScaleUp({ ...cluster, pods }).pods.get(keyOf(created)).kind === "fits";

    // A refusal is not final while the scheduler may still be catching up on nodes and volumes.
    const decided = await eventually(
      async () => {
        const pod = await kube.get(PODS, created.metadata);
        if (pod.spec.nodeName || (!placed && isUnschedulable(pod))) return pod;
        throw new Error(`Not bound: ${JSON.stringify([pod.spec, pod.status.conditions])}`);
      },
      { intervalMs: 5 },
    );
    expect(Boolean(decided.spec.nodeName), JSON.stringify(decided.spec)).toBe(placed);
    if (placed)
      expect(acceptedNodes({ ...cluster, pods }), JSON.stringify(decided.spec)).toContain(
        decided.spec.nodeName,
      );
    outcomes[placed ? "bound" : "refused"]++;
    if (placed) running.push(trimPod(decided));
    else await kube.delete(PODS, created.metadata);
  }
});

test("the random clusters put both answers to the test", () => {
  expect(Math.min(outcomes.bound, outcomes.refused), JSON.stringify(outcomes)).toBeGreaterThan(
    SEEDS.length * 8,
  );
});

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
  const stuck = await eventually(async () => {
    const seen = await look(app);
    expect(seen.pods.every((pod) => pod.spec.nodeName || isUnschedulable(pod))).toBe(true);
    return seen;
  });
  const known = templateFromNode(first.node);
  const templates = ZONES.map((zone) => ({ ...known, labels: { ...known.labels, [ZONE]: zone } }));
  const [growth] = planScaleUp({ ...stuck, groups: [group("g", { templates, nodes: [first.name] })] }).grow;
  expect(growth.count).toBe(machines);

  await Promise.all(growth.zones.map((zone) => trial.addNode({ zone })));
  await eventually(async () => {
    expect((await look(app)).pods.filter((pod) => !pod.spec.nodeName).map(keyOf)).toEqual([]);
  });
});
