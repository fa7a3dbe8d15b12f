import { describe, expect, test } from "vitest";
import { ZONE_PLACEHOLDER } from "../inventory/machine-shape.ts";
import { group } from "../inventory/testing/machines.ts";
import { HOUR, MINUTE } from "../runtime/time.ts";
import { templateFromShape, zonalTemplates } from "./templates.ts";
import { correctTemplate } from "./templates-evidence.ts";
import { labelsToCome, sampleFromTemplate, updateSamples } from "./templates-samples.ts";

const TYPE = "node.kubernetes.io/instance-type";
const ZONE = "topology.kubernetes.io/zone";
const ZONE_ID = "topology.k8s.aws/zone-id";
const GPU = "nvidia.com/gpu";
const M5 = { instanceType: "m5.large", architecture: "amd64", cpus: 2, memoryMiB: 8192 };
const SMALL = { cpu: "1930m", memory: "7000Mi", pods: "29" };
const LARGE = { cpu: "15890m", memory: "60000Mi", pods: "234" };
const zoneLabels = { b: { "topology.ebs.csi.aws.com/zone": "b" } };
const taint = (key) => ({ key, effect: "NoSchedule" });

/** A group over time. Each change to its nodes is followed by a reconcile, and three minutes. */
function story(more = {}, nodeHints = {}) {
  const shape = { ...M5, labels: { [ZONE_ID]: ZONE_PLACEHOLDER }, taints: [], resources: SMALL, ...more };
  const declared = group({ autoscaling: { maxSize: 5, nodeHints } });
  const it = { now: 0, samples: [], nodes: [], reads: 0 };
  async function reconcile(isNew = true, ms = 3 * MINUTE) {
    const observation = { nodes: it.nodes, now: it.now, isNew: () => isNew };
    it.samples = await updateSamples(it.samples, observation, async (node) => ++it.reads && node);
    it.now += ms;
  }
  function add({ labels, taints = [], has } = {}) {
    const creationTimestamp = new Date(it.now++).toISOString();
    const node = {
      metadata: { uid: creationTimestamp, creationTimestamp, labels: { [TYPE]: "m5.large", ...labels } },
      spec: { taints: taints.map(taint) },
      status: { allocatable: { ...SMALL, ...has } },
    };
    it.nodes.push(node);
    return node;
  }
  const next = () => correctTemplate(templateFromShape(shape, declared), shape, it.samples, it.now);
  return Object.assign(it, {
    reconcile,
    next,
    taints: () => next().taints.map(({ key }) => key),
    zonal: (zones, ids) => zonalTemplates(declared, { zones, zoneLabels }, next(), ids),
    async join(given, ms) {
      const node = add(given);
      await reconcile(true, ms);
      return node;
    },
    /** Nodes that were there before the NodeGroup. */
    async adopt(...all) {
      all.forEach(add);
      await reconcile(false);
    },
    async leave(node) {
      it.nodes = it.nodes.filter((one) => node && one !== node);
      await reconcile();
    },
    async label(node, key, value, manager = "kubectl-label") {
      node.metadata.labels[key] = value;
      node.metadata.managedFields = [
        { manager, fieldsV1: { "f:metadata": { "f:labels": { [`f:${key}`]: {} } } } },
      ];
      await reconcile();
    },
    async setTaints(node, ...keys) {
      node.spec.taints = keys.map(taint);
      await reconcile();
    },
  });
}

describe("with no node", () => {
  test("the template has the cloud's shape, the hints, and the labels that will be added", () => {
    const hints = { labels: { team: "a" }, taints: [taint("gpu")], resources: { "example.com/fpga": 2 } };
    const [a, b] = story({ resources: {} }, hints).zonal(["a", "b"], { b: "use1-az4" });
    expect(b).toMatchObject({
      labels: { team: "a", "topology.ebs.csi.aws.com/zone": "b", [ZONE_ID]: "use1-az4" },
      taints: hints.taints,
      allocatable: { cpu: "2", memory: "7782Mi", "ephemeral-storage": "18432Mi", "example.com/fpga": "2" },
    });
    expect(a.labels).not.toHaveProperty([ZONE_ID]);
  });

  test("huge pages come out of memory, unless that is stated", () => {
    const pages = { "hugepages-2Mi": "1Gi" };
    expect(story({}, { resources: pages }).next().allocatable.memory).toBe("5976Mi");
    expect(story({}, { resources: { ...pages, memory: "6Gi" } }).next().allocatable.memory).toBe("6Gi");
  });

  test("a hint of Windows brings what Windows nodes have", () => {
    const shape = { windowsResources: { "example.com/address": "9" } };
    const windows = story(shape, { labels: { "kubernetes.io/os": "windows" } });
    expect(windows.next().allocatable).toMatchObject(shape.windowsResources);
    expect(story(shape).next().allocatable).not.toMatchObject(shape.windowsResources);
  });

  test("a stored template keeps its labels, and rules nothing out", () => {
    const it = story({ resources: { ...SMALL, [GPU]: "1" } });
    const stored = { labels: { team: "a" }, taints: [taint("odd")], allocatable: { cpu: "2", [GPU]: "0" } };
    it.samples = [sampleFromTemplate(stored, 0)];
    expect(it.next()).toMatchObject({
      labels: { team: "a" },
      taints: [],
      allocatable: { cpu: "1930m", [GPU]: "1" },
    });
  });
});

describe("labels", () => {
  test.each(["join", "adopt"])("one that a node came with outlasts it (%s)", async (arrive) => {
    const it = story();
    await it[arrive]({ labels: { team: "a" } });
    await it.leave();
    it.now += 100 * HOUR;
    expect(it.next().labels.team).toBe("a");
  });

  test("what a person adds, changes or removes on one node does not count; what a program adds does", async () => {
    const it = story();
    const node = await it.join({ labels: { team: "a", disk: "ssd" } });
    await it.label(node, "feature", "yes", "nfd-master");
    await it.label(node, "debug", "yes");
    expect(it.next().labels.debug).toBeUndefined();
    delete node.metadata.labels.disk;
    delete node.metadata.labels.debug;
    await it.label(node, "team", "b");
    expect(it.next().labels).toMatchObject({ team: "a", disk: "ssd", feature: "yes" });
  });

  test("one set by hand on all nodes costs one launch", async () => {
    const it = story();
    for (const node of [await it.join(), await it.join()]) await it.label(node, "team", "a");
    expect(it.next().labels.team).toBe("a");
    await it.leave(await it.join());
    expect(it.next().labels.team).toBeUndefined();
  });

  test("a wrong hint costs one launch, and is tried again ever more rarely", async () => {
    const it = story({}, { labels: { team: "a" } });
    await it.adopt({});
    await it.leave();
    for (const hours of [1, 4, 16]) {
      expect(it.next().labels.team).toBe("a");
      await it.join();
      await it.leave();
      it.now += hours * HOUR - 5 * MINUTE;
      expect(it.next().labels.team).toBeUndefined();
      it.now += 5 * MINUTE;
    }
  });

  test("one that comes late is not missed on a node that has only just joined", async () => {
    const it = story();
    await it.join({ labels: { feature: "yes" } });
    await it.join({}, MINUTE);
    expect(it.next().labels.feature).toBe("yes");
    it.now += MINUTE;
    expect(it.next().labels.feature).toBeUndefined();
  });

  test("one that a node has lost is not taken to be on its way", async () => {
    const it = story();
    const node = await it.join({ labels: { team: "a" } });
    delete node.metadata.labels.team;
    await it.reconcile();
    expect(labelsToCome(node, { labels: { team: "a", late: "b" } }, it.samples)).toEqual({ late: "b" });
  });

  test("each zone gets its own value of a label that names the zone", async () => {
    const it = story();
    await it.join({ labels: { [ZONE]: "a", [ZONE_ID]: "az1", "csi.example.com/where": "a" } });
    expect(it.zonal(["b"], { b: "az2" })[0].labels).toMatchObject({
      [ZONE_ID]: "az2",
      "csi.example.com/where": "b",
    });
  });
});

describe("taints", () => {
  test.each(["join", "adopt"])("one that the only node got later never counts (%s)", async (arrive) => {
    const it = story();
    await it[arrive]({});
    await it.setTaints(it.nodes[0], "debug");
    expect(it.taints()).toEqual([]);
    await it.leave();
    expect(it.taints()).toEqual([]);
  });

  test("one that all nodes got at once counts only while they last", async () => {
    const it = story();
    await it.adopt({ taints: ["move"] }, { taints: ["move"] });
    expect(it.taints()).toEqual(["move"]);
    await it.leave();
    expect(it.taints()).toEqual([]);
  });

  test("one that a node joined with counts, unless it is lifted", async () => {
    const it = story();
    await it.setTaints(await it.join({ taints: ["dedicated", "example.com/wait"] }), "dedicated");
    await it.leave();
    expect(it.taints()).toEqual(["dedicated"]);
  });

  test("one that every node gets after it joins stops the launches at the second", async () => {
    const it = story();
    for (const expected of [[], ["late"]]) {
      await it.setTaints(await it.join(), "late");
      await it.leave();
      expect(it.taints()).toEqual(expected);
    }
  });

  test("a hinted one survives its removal from one node, but not a node that joins without it", async () => {
    const it = story({}, { taints: [taint("gpu")] });
    await it.setTaints(await it.join({ taints: ["gpu"] }));
    expect(it.taints()).toEqual(["gpu"]);
    await it.leave();
    await it.join();
    expect(it.taints()).toEqual([]);
  });

  test("those of the user data count, but for ones that sound, or prove, to be lifted", async () => {
    const keys = ["dedicated", "example.com/wait", "example.com/cni-not-ready"];
    const it = story({ bootTaints: keys.map(taint) });
    expect(it.taints()).toEqual(["dedicated", "example.com/wait"]);
    await it.setTaints(await it.join({ taints: keys }), "dedicated");
    expect(it.taints()).toEqual(["dedicated"]);
  });
});

describe("resources", () => {
  const gpus = (count) => ({ has: { [GPU]: String(count) } });
  const withGpus = () => story({ resources: { ...SMALL, [GPU]: "4" } });

  test("GPUs that fail on a node are expected of the next", async () => {
    const it = withGpus();
    const node = await it.join(gpus(8));
    node.status.allocatable[GPU] = "0";
    await it.reconcile();
    await it.leave();
    expect(it.next().allocatable[GPU]).toBe("8");
  });

  test.each([0, 3])(
    "a node with %i of its 4 GPUs is a fault, and two in a row are the rule",
    async (count) => {
      const it = withGpus();
      for (const expected of [4, count]) {
        await it.join(gpus(count));
        await it.leave();
        expect(it.next().allocatable[GPU]).toBe(String(expected));
      }
    },
  );

  test("a wrongly hinted one costs one launch", async () => {
    const it = story({}, { resources: { "example.com/fpga": 1, "hugepages-2Mi": "1Gi" } });
    await it.join();
    await it.leave();
    expect(Object.keys(it.next().allocatable).filter((name) => /fpga|huge/.test(name))).toEqual([]);
  });

  test("a node corrects the estimate upwards, and downwards only if we saw it join", async () => {
    const has = { memory: "5000Mi", pods: "110" };
    const [adopted, joined] = [story(), story()];
    await adopted.adopt({ has });
    await joined.join({ has });
    expect(adopted.next().allocatable).toMatchObject({ memory: "7000Mi", pods: "110" });
    expect(joined.next().allocatable).toMatchObject(has);
  });

  test("a large node does not speak for a group that may launch small ones", async () => {
    const it = story({ instanceTypes: ["m5.large", "m5.4xlarge"] });
    await it.join({ labels: { [TYPE]: "m5.4xlarge" }, has: LARGE });
    expect(it.next()).toMatchObject({ allocatable: SMALL, sizeNote: expect.stringContaining("m5.large") });
  });

  test("nodes of a type that is no longer listed keep only their labels' say", async () => {
    const it = story({
      instanceType: "m5.4xlarge",
      instanceTypes: ["m5.4xlarge"],
      cpus: 16,
      memoryMiB: 65536,
      resources: LARGE,
    });
    await it.adopt({ labels: { team: "a" } }, { labels: { team: "a" } });
    expect(it.next()).toMatchObject({ labels: { team: "a", [TYPE]: "m5.4xlarge" }, allocatable: LARGE });
  });

  test("where only minimums are known, a large node counts until a small one joins", async () => {
    const it = story({ instanceType: undefined, atLeast: true });
    await it.adopt({ has: LARGE }, { has: LARGE });
    expect(it.next().allocatable.cpu).toBe(LARGE.cpu);
    await it.leave(await it.join());
    expect(it.next().allocatable.cpu).toBe(SMALL.cpu);
  });
});

test("only the three newest nodes are read, and only when they change", async () => {
  const it = story();
  await it.adopt(...Array.from({ length: 50 }, () => ({})));
  await it.reconcile();
  expect([it.samples.length, it.reads]).toEqual([3, 3]);
});
