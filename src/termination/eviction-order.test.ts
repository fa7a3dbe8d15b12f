import { expect, test } from "vitest";
import { stageTime, stopSecondsOf } from "./eviction-order.ts";
import { releaseTime } from "./node-state.ts";

const rules = { ownPod: { name: "own", namespace: "" } };
const app = { metadata: { name: "app" }, spec: {} };
const stopping = { metadata: { name: "app", deletionTimestamp: "2026-01-01T00:00:00Z" } };
const critical = { metadata: { name: "dns" }, spec: { priority: 2_000_000_000 } };
const daemon = { metadata: { name: "logs", ownerReferences: [{ kind: "DaemonSet", controller: true }] } };
const helper = { metadata: { name: "helper" }, spec: { tolerations: [{ key: "karpenter.sh/disrupted" }] } };
const own = { metadata: { name: "own" }, spec: { terminationGracePeriodSeconds: 15 } };

const spot = { reason: "SpotInterruption", forced: true, since: 0, deadline: 120_000 };
const lifecycle = { reason: "Lifecycle", forced: true, since: 0 };
const scaleDown = { reason: "ScaleDown", forced: false, since: 0 };

test.for([
  { name: "an application at once", pod: app, others: [critical, daemon], at: 0 },
  { name: "a critical pod at once with no application left", pod: critical, others: [daemon, own], at: 0 },
  { name: "a critical pod in time for the deadline", pod: critical, others: [stopping], at: 85_000 },
  {
    name: "no critical pod while an application stops",
    pod: critical,
    others: [stopping],
    notice: lifecycle,
    at: Infinity,
  },
  {
    name: "a critical pod in the end, if the rest is blocked",
    pod: critical,
    others: [app],
    notice: lifecycle,
    at: 120_000,
  },
  {
    name: "no critical pod early in a scale-down",
    pod: critical,
    others: [app],
    notice: scaleDown,
    at: Infinity,
  },
  {
    name: "no daemon before the pods that it serves",
    pod: daemon,
    others: [app],
    notice: lifecycle,
    at: Infinity,
  },
  {
    name: "a pod that tolerates Karpenter's taint with the daemons",
    pod: helper,
    others: [critical],
    at: 85_000,
  },
  { name: "its own pod last, by its own grace period", pod: own, others: [daemon], at: 100_000 },
])("a drain evicts $name", ({ pod, others, notice = spot, at }) => {
  expect(stageTime(pod, [pod, ...others], [notice], rules)).toBe(at);
});

test("the stages' grace periods add up", () => {
  expect(stopSecondsOf([app, app, critical, own], rules)).toBe(75);
});

test.for([
  { name: "a scale-down for two minutes", notices: [scaleDown], at: 121_000 },
  { name: "no notice from the cloud", notices: [scaleDown, lifecycle], at: 0 },
])("a delay-deletion annotation holds $name", ({ notices, at }) => {
  const node = { metadata: { annotations: { "delay-deletion.cluster-autoscaler.kubernetes.io/logs": "" } } };
  expect(releaseTime(node, notices, { emptiedAt: 1000, staying: [], volumeMs: 30_000 })).toBe(at);
});
