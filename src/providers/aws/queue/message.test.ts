import fc from "fast-check";
import { expect, test } from "vitest";
import {
  event,
  health,
  hookDetail,
  hookEvent,
  insideSns,
  rebalance,
  spotWarning,
  stateChange,
  TEST_NOTIFICATION,
} from "../../../../test/support/queue.ts";
import { regionOfQueue } from "../client/queue.ts";
import { MAX_BODY_BYTES, MAX_JSON_DEPTH, Unreadable } from "./envelope.ts";
import { MAX_INSTANCES, readMessage } from "./message.ts";
import { interruptionFor } from "./notices.ts";

const ID = "i-0123456789abcdef0";
const OTHER = "i-0fedcba987654321f";
const NOW = Date.parse("2026-03-02T18:00:00Z");
const LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING";

const read = (message) =>
  readMessage({ id: "sqs-id", body: typeof message === "string" ? message : JSON.stringify(message) }, NOW);
const direct = { ...hookDetail(ID), RequestId: "request", Time: "2026-03-02T17:59:00.123Z" };
const nested = (depth) => JSON.parse(`${"[".repeat(depth)}${"]".repeat(depth)}`);

const READABLE = [
  ["a Spot warning", spotWarning(ID), [{ kind: "spot", instanceId: ID, hibernates: false }]],
  ["a Spot warning inside SNS", insideSns(spotWarning(ID)), [{ kind: "spot" }]],
  ["a rebalance recommendation", rebalance(ID), [{ kind: "rebalance" }]],
  ["a stop", stateChange(ID, "shutting-down"), [{ kind: "stop", state: "shutting-down" }]],
  ["a start", stateChange(ID, "running"), [{ kind: "start" }]],
  [
    "a hook by its transition, whatever its type",
    hookEvent(ID, { LifecycleTransition: LAUNCHING, Destination: "WarmPool" }),
    [{ kind: "launch", toPool: true, fromPool: false }],
  ],
  [
    "a hook straight from Auto Scaling",
    direct,
    [
      {
        kind: "terminate",
        id: "request",
        time: NOW - 59_877,
        hook: { group: "workers", name: "drain", token: direct.LifecycleActionToken },
      },
    ],
  ],
  ["the same inside SNS", insideSns(direct), [{ kind: "terminate", id: "request" }]],
  [
    "each instance of a Health event",
    health([ID, "vol-0123456789abcdef0", OTHER], {
      eventTypeCode: "AWS_EC2_INSTANCE_STOP_SCHEDULED",
      startTime: "Mon, 02 Mar 2026 19:00:00 GMT",
    }),
    [{ instanceId: ID, stops: true, opensAt: NOW + 3_600_000 }, { instanceId: OTHER }],
  ],
  [
    "a Health event that has closed",
    health([ID], { statusCode: "closed", eventArn: "arn" }),
    [{ kind: "maintenanceOver", arn: "arn" }],
  ],
  [
    "an event with no id and no readable time",
    spotWarning(ID, { id: 7, time: "soon" }),
    [{ id: "sqs-id", time: NOW }],
  ],
  [
    "a time that no queue could have kept",
    spotWarning(ID, { time: "2020-07-01T22:19:58Z" }),
    [{ time: NOW }],
  ],
  ["brackets and quotes in a string", spotWarning(ID, { note: '\\"['.repeat(100) }), [{ kind: "spot" }]],
  ["the deepest nesting allowed", spotWarning(ID, { note: nested(MAX_JSON_DEPTH - 1) }), [{ kind: "spot" }]],
  ["nothing in a test notification", TEST_NOTIFICATION, []],
  ["nothing in one with a transition", { LifecycleTransition: "autoscaling:TEST_NOTIFICATION" }, []],
  ["nothing in another kind of Health event", health([ID], { eventTypeCategory: "issue" }), []],
  ["nothing in other events of EC2", event("aws.ec2", "EBS Volume Notification", {}), []],
  [
    "nothing in other events of Auto Scaling",
    event("aws.autoscaling", "EC2 Instance Launch Successful", {}),
    [],
  ],
];

test.for(READABLE)("reads %s", ([, message, expected]) => {
  expect(read(message)).toMatchObject(expected);
});

test.for([
  ["not JSON", "not json"],
  ["none of EC2", { hello: "world" }],
  ["none of EC2", "null"],
  ["its instance-id is missing", event("aws.ec2", "EC2 Instance Rebalance Recommendation", {})],
  ["its LifecycleHookName is missing", hookEvent(ID, { LifecycleHookName: 3 })],
  ["larger than 256 KiB", spotWarning(ID, { note: "é".repeat(MAX_BODY_BYTES / 2) })],
  ["nested more than 32", spotWarning(ID, { note: nested(MAX_JSON_DEPTH) })],
  ["wrapped more than 2", insideSns(insideSns(insideSns(direct)))],
  ["its affectedEntities is longer than 1000", health(Array(MAX_INSTANCES + 1).fill(ID))],
])("refuses a message with %j", ([why, message]) => {
  expect(() => read(message)).toThrow(why);
});

test("any damage to a message gives a Message that makes a notice, or Unreadable", () => {
  const odd = fc.oneof(
    fc.jsonValue(),
    fc.constantFrom("__proto__", "constructor", "+275760-09-13T00:00:00Z", "-000001-01-01", undefined),
  );
  const samples = fc.constantFrom(...READABLE.map(([, message]) => message));
  const withFieldChanged = fc.tuple(samples, fc.nat(), odd).map(([sample, pick, value]) => {
    const copy = structuredClone(sample);
    const places = [copy, copy.detail ?? {}].flatMap((object) =>
      Object.keys(object).map((key) => [object, key]),
    );
    const [object, key] = places[pick % places.length];
    object[key] = value;
    return JSON.stringify(copy);
  });
  const withTextChanged = fc
    .tuple(samples, fc.nat(400), fc.nat(5), fc.string({ unit: "binary", maxLength: 4 }))
    .map(([sample, at, cut, text]) => {
      const body = JSON.stringify(sample);
      return body.slice(0, at) + text + body.slice(at + cut);
    });
  const property = fc.property(fc.oneof(withFieldChanged, withTextChanged, fc.json()), (body) => {
    let all = [];
    try {
      all = read(body);
    } catch (error) {
      expect(error).toBeInstanceOf(Unreadable);
    }
    for (const message of all.filter(({ kind }) => !["start", "launch", "maintenanceOver"].includes(kind))) {
      const { notice } = interruptionFor(message, { metadata: { name: "node" } }, undefined, NOW);
      expect(notice.instanceId).toMatch(/^i-[0-9a-f]+$/);
      expect(message.time).toBeLessThanOrEqual(NOW + 3_600_000);
      expect(() => new Date(notice.deadline ?? 0).toISOString()).not.toThrow();
    }
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test.for([
  ["https://sqs.eu-west-1.amazonaws.com/123456789012/us-east-1", "eu-west-1"],
  ["https://us-gov-west-1.queue.amazonaws.com/123456789012/nth", "us-gov-west-1"],
  ["https://vpce-0a1-b2.sqs.ap-southeast-2.vpce.amazonaws.com/123456789012/nth", "ap-southeast-2"],
  ["http://localhost:4566/000000000000/my-queue-1", undefined],
])("the region of %s is %s", ([url, region]) => {
  expect(regionOfQueue(url)).toBe(region);
});
