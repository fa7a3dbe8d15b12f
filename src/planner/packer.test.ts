import fc from "fast-check";
import { expect, test } from "vitest";
import { bind, unbind } from "./bin.ts";
import { Cluster } from "./cluster.ts";
import { fits } from "./need.ts";
import { Packer } from "./packer.ts";
import { SizeTree } from "./size-tree.ts";
import { node, pod, snapshot } from "./testing/objects.ts";

test("the tree finds the size that a scan finds", () => {
  const small = fc.integer({ min: -3, max: 3 });
  const bytes = small.map((each) => each * 2 ** 22);
  const entries = fc.array(fc.tuple(fc.nat(20), small, bytes), { maxLength: 60, size: "max" });
  const check = (changes, from, first, second) => {
    const [tree, list] = [new SizeTree(), []];
    for (const [index, a, b] of changes) {
      tree.set(index, a, b);
      list[index] = [a, b];
    }
    let expected = from;
    while (list[expected] && (list[expected][0] < first || list[expected][1] < second)) expected++;
    expect(tree.next(from, first, second)).toBe(expected);
  };
  fc.assert(fc.property(entries, fc.nat(22), small, bytes, check), { seed: 7, numRuns: 500 });
});

test("packs first fit, with more sizes and selectors than it keeps trees for", () => {
  const nodes = Array.from({ length: 150 }, (_, index) =>
    node(`n${index}`, { labels: { rack: `${index % 75}` }, has: { pods: "5" } }),
  );
  const pods = Array.from({ length: 900 }, (_, index) =>
    pod(`p${index}`, {
      cpu: `${index % 9 ? (index * 37) % 900 : 0}m`,
      wants: { memory: `${(index * 101) % 3000}Mi` },
      spec: index % 2 ? { nodeSelector: { rack: `${index % 75}` } } : {},
    }),
  );
  const cluster = new Cluster(snapshot({ nodes, pods }));
  const packer = new Packer([...cluster.nodes.values()]);
  for (const podInfo of cluster.pending) {
    const need = cluster.needOf(podInfo);
    const expected = packer.bins.find((bin) => fits(need, bin));
    expect(packer.find(need)?.name).toBe(expected?.name);
    if (expected) bind(podInfo, expected);
  }
  expect(cluster.pending.some(({ bin }) => !bin)).toBe(true);
});

test("a node that one need found full takes another once it is reconsidered", () => {
  const pods = ["2", "1", "1500m"].map((cpu) => pod(`p${cpu}`, { cpu }));
  const cluster = new Cluster(snapshot({ nodes: [node("n")], pods }));
  const [whole, refused, later] = cluster.pending;
  const bin = cluster.nodes.get("n");
  const packer = new Packer([bin]);
  bind(whole, bin);
  expect(packer.find(cluster.needOf(refused))).toBeUndefined();
  unbind(whole);
  packer.reconsider([], new Set([bin]));
  expect(packer.find(cluster.needOf(later))).toBe(bin);
});
