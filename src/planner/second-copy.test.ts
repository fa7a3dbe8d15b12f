import { expect, test } from "vitest";
import { HOSTNAME, ZONE } from "../api/well-known-labels.ts";
import { blocksItsSuccessor, whyNoSecondCopy } from "./second-copy.ts";
import { meta, node, pod, snapshot } from "./testing/objects.ts";

const HASH = { "pod-template-hash": "abc" };
const rolling = (maxSurge) => ({ type: "RollingUpdate", rollingUpdate: { maxSurge } });
const claim = { name: "data", persistentVolumeClaim: { claimName: "data" } };

test.for([
  { name: "the defaults" },
  { name: "minAvailable: 1", budget: { minAvailable: 1 } },
  { name: "a shared volume", volume: claim, modes: ["ReadWriteMany"] },
  { name: "a volume of its own", volume: { name: "tmp", ephemeral: {} } },
  { name: "Recreate", strategy: { type: "Recreate" }, why: /Recreate/ },
  { name: "maxSurge: 0", strategy: rolling(0), why: /maxSurge/ },
  { name: "maxSurge: 0%", strategy: rolling("0%"), why: /maxSurge/ },
  { name: "ReadWriteOnce", volume: claim, modes: ["ReadWriteOnce"], why: /one node/ },
  { name: "ReadWriteOncePod", volume: claim, modes: ["ReadWriteOncePod"], why: /one node/ },
  {
    name: "one writer, many readers",
    volume: claim,
    modes: ["ReadWriteOnce", "ReadOnlyMany"],
    why: /one node/,
  },
  { name: "a claim that is not known", volume: claim, why: /one node/ },
  { name: "an in-tree disk", volume: { name: "disk", gcePersistentDisk: {} }, why: /one node/ },
  { name: "maxUnavailable: 0", budget: { maxUnavailable: 0 }, why: /every eviction/ },
  { name: "maxUnavailable: 0%", budget: { maxUnavailable: "0%" }, why: /every eviction/ },
  { name: "minAvailable: 100%", budget: { minAvailable: "100%" }, why: /every eviction/ },
  { name: "a budget on the hash", budget: { selector: { matchLabels: HASH } }, why: /selects it/ },
  { name: "a Service on the hash", selector: HASH, why: /selects it/ },
])("a second copy under $name", ({ strategy = rolling("25%"), volume, modes, budget, selector, why }) => {
  const own = pod("web", { spec: { volumes: volume && [volume] }, metadata: { labels: HASH } });
  const found = whyNoSecondCopy(own, {
    deployment: { metadata: meta("web"), spec: { strategy } },
    budgets: budget ? [{ metadata: meta("web"), spec: budget }] : [],
    services: [{ metadata: meta("web"), spec: { selector } }],
    claimOf: () => modes && { spec: { accessModes: modes } },
  });
  expect(found).toEqual(why && expect.stringMatching(why));
});

test.for([
  { topologyKey: HOSTNAME, zone: "a", blocks: false },
  { topologyKey: ZONE, zone: "b", blocks: false },
  { topologyKey: ZONE, zone: "a", blocks: true },
])("anti-affinity by $topologyKey, with the other node in zone $zone", ({ topologyKey, zone, blocks }) => {
  const term = { topologyKey, labelSelector: { matchLabels: { app: "web" } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  const own = pod("web", { on: "old", app: "web", spec: { affinity } });
  const cluster = snapshot({
    nodes: [node("old"), node("new", { zone })],
    pods: [own],
    leaving: new Set(["old"]),
  });
  expect(blocksItsSuccessor(own, () => cluster)).toBe(blocks);
});
