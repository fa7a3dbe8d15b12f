import { expect, test } from "vitest";
import { matchNode } from "./node-finder.ts";
import { screen, whyOver, withoutNode } from "./triage.ts";

const NOW = 1_000_000_000;
const ID = "i-0123456789abcdef0";
const RULES = { managedTag: "managed", deleteIfNodeNotFound: false };
const ago = (seconds) => NOW - seconds * 1000;
const instance = (fields) => ({
  state: "running",
  startedAt: ago(9000),
  tags: new Map([["managed", ""]]),
  ...fields,
});
const restarted = instance({ startedAt: ago(5) });

test.for([
  ["acts on a managed instance", { kind: "spot" }, instance(), undefined],
  ["deletes for an unmanaged one", { kind: "spot" }, instance({ tags: new Map() }), "delete"],
  ["deletes for an unknown one", { kind: "terminate" }, undefined, "delete"],
  ["keeps a launch hook until EC2 lists its instance", { kind: "launch" }, undefined, "keep"],
  ["keeps it for no longer than that can take", { kind: "launch", time: ago(90) }, undefined, "delete"],
  [
    "deletes a launch hook of a terminated instance",
    { kind: "launch" },
    instance({ state: "terminated" }),
    "delete",
  ],
  ["deletes a stop from before the last start", { kind: "stop" }, restarted, "delete"],
  [
    "acts on a stop in the second of the start",
    { kind: "stop" },
    instance({ startedAt: ago(9.5) }),
    undefined,
  ],
  [
    "but not on one that was complete in it",
    { kind: "stop", state: "stopped" },
    instance({ startedAt: ago(9.5) }),
    "delete",
  ],
  ["acts on a Spot warning whose time has not come", { kind: "spot" }, restarted, undefined],
  ["deletes one from before the last start", { kind: "spot", time: ago(200) }, restarted, "delete"],
  ["deletes a return to the pool that is over", { kind: "terminate", toPool: true }, restarted, "delete"],
])("%s", ([, message, facts, action]) => {
  expect(screen({ time: ago(10), ...message }, facts, RULES, NOW)?.action).toBe(action);
});

test.for([
  [{ kind: "terminate" }, instance(), RULES, "keep"],
  [{ kind: "terminate" }, instance(), { deleteIfNodeNotFound: true }, "delete"],
  [{ kind: "terminate", fromPool: true }, instance(), RULES, "delete"],
  [{ kind: "stop" }, instance({ state: "terminated" }), RULES, "delete"],
])("with no Node, %j for %j under %j: %s", ([message, facts, rules, action]) => {
  expect(withoutNode(message, facts, rules).action).toBe(action);
});

const node = (bootID, status = "True") => ({
  status: { nodeInfo: { bootID }, conditions: [{ type: "Ready", status }] },
});
const sent = { sentAt: ago(70), bootId: "first" };
const lapsed = { sentAt: ago(130) };
const sameSecond = { instance: instance({ startedAt: sent.sentAt }) };
const pooled = { ...sent, toPool: true };

test.for([
  ["a Spot notice stands", "SpotInterruption", { origin: lapsed }, { instance: instance() }, false],
  ["or is over after a start", "SpotInterruption", { origin: lapsed }, { instance: restarted }, true],
  ["once its two minutes have passed", "SpotInterruption", { origin: sent }, { instance: restarted }, false],
  [
    "advice that was recorded just before a start is over",
    "Rebalance",
    { origin: lapsed, since: ago(6) },
    { instance: restarted },
    true,
  ],
  [
    "but not advice that only a slow clock puts before the start",
    "Rebalance",
    { origin: { sentAt: ago(2) }, since: ago(20) },
    { instance: restarted },
    false,
  ],
  [
    "nor is a return to the pool",
    "Lifecycle",
    { origin: { ...pooled, sentAt: ago(2) }, since: ago(20) },
    { instance: restarted },
    false,
  ],
  [
    "nor a stop, if it has stopped again",
    "StateChange",
    { origin: sent },
    { instance: { ...restarted, state: "stopped" } },
    false,
  ],
  [
    "a stop that was recorded after the start is over",
    "StateChange",
    { origin: sent, since: ago(1) },
    { instance: restarted },
    true,
  ],
  [
    "a stop in the second of a start is over if it runs on",
    "StateChange",
    { origin: sent },
    sameSecond,
    true,
  ],
  ["once a stale read is ruled out", "StateChange", { origin: sent, since: ago(5) }, sameSecond, false],
  ["a stop after the start stands", "StateChange", { origin: sent }, { instance: instance() }, false],
  ["as does advice in the second of a start", "Rebalance", { origin: sent }, sameSecond, false],
  ["maintenance stands", "Maintenance", { origin: sent }, {}, false],
  ["until a reboot", "Maintenance", { origin: sent, node: node("second") }, {}, true],
  ["and a Ready Node", "Maintenance", { origin: sent, node: node("second", "False") }, {}, false],
  [
    "or, with no restart due, until its window closes",
    "Maintenance",
    { origin: { ...sent, overAt: ago(1) } },
    {},
    true,
  ],
  [
    "a termination is never over",
    "Lifecycle",
    { origin: sent },
    { instance: restarted, lifecycleState: "InService" },
    false,
  ],
  [
    "a running pool member stays marked",
    "Lifecycle",
    { origin: pooled },
    { instance: instance(), lifecycleState: "Warmed:Running" },
    false,
  ],
  [
    "until it is in service",
    "Lifecycle",
    { origin: pooled },
    { instance: instance(), lifecycleState: "InService" },
    true,
  ],
  [
    "which a stale read may claim early",
    "Lifecycle",
    { origin: pooled, since: ago(5) },
    { instance: instance(), lifecycleState: "InService" },
    false,
  ],
])("%s", ([, reason, interruption, current, isOver]) => {
  const why = whyOver(
    { notice: { reason }, node: node("first"), since: ago(60), ...interruption },
    current,
    NOW,
  );
  expect(why !== undefined).toBe(isOver);
});

const named = (name, providerID, labels) => ({ metadata: { name, labels }, spec: { providerID } });

test.for([
  ["by providerID before name", [named("ip-10-0-0-1"), named("custom", `aws:///us-east-1a/${ID}`)], "custom"],
  ["by host name label", [named("a", "", { "kubernetes.io/hostname": "ip-10-0-0-1.ec2.internal" })], "a"],
  ["by eksctl's label", [named("a", "", { "alpha.eksctl.io/instance-id": ID })], "a"],
  [
    "by our label, over a stale one of eksctl's",
    [named("a", "", { "nodetide.io/instance-id": ID, "alpha.eksctl.io/instance-id": "i-0fedcba987654321f" })],
    "a",
  ],
  [
    "never by name against our label",
    [named("ip-10-0-0-1", "", { "nodetide.io/instance-id": "i-0fedcba987654321f" })],
    undefined,
  ],
  [
    "never to another machine's",
    [named("ip-10-0-0-1.ec2.internal", "aws:///us-east-1a/i-0fedcba987654321f")],
    undefined,
  ],
])("matches a Node %s", ([, nodes, name]) => {
  expect(
    matchNode(nodes, { instanceId: ID, privateDnsName: "ip-10-0-0-1.ec2.internal" })?.metadata.name,
  ).toBe(name);
});
