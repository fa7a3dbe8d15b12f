import { expect, test } from "vitest";
import { interruptionsOn } from "../providers/aws/queue/notices.ts";
import { ANNOTATIONS } from "./marks.ts";
import { replacementOf } from "./replacement.ts";
import { noticesOn } from "./termination.ts";

const annotated = (key, value) => ({
  metadata: { name: "n", annotations: { [key]: JSON.stringify(value) } },
});
const recording = (notice) => annotated(ANNOTATIONS.controllerRecord, { v: 1, notices: [notice] });

const sound = {
  reason: "Rebalance",
  eventId: "rebalance-recommendation-event-1",
  action: "drain",
  since: "2026-01-01T00:00:00Z",
};
// Date.parse throws on this one.
const notText = { toString: 1 };

test("a sound record is read", () => {
  expect(noticesOn(recording(sound))).toEqual([sound]);
  expect(interruptionsOn(recording(sound))).toHaveLength(1);
});

test.each([
  { eventId: undefined },
  { eventId: 7 },
  { since: notText },
  { deadline: notText },
  { description: 7 },
  { attendedUntil: notText },
])("a record with %o counts as none, and throws nowhere", (fields) => {
  const node = recording({ ...sound, ...fields });
  expect([interruptionsOn(node), noticesOn(node)]).toEqual([[], []]);
});

test("a promise of a replacement whose time is no text counts as none", () => {
  const promise = (until) =>
    replacementOf(annotated(ANNOTATIONS.replacement, { v: 1, state: "promised", until }));
  expect([promise(sound.since)?.state, promise(notText)]).toEqual(["promised", undefined]);
});
