import { expect, test } from "vitest";
import { silentLog } from "../../../runtime/log.ts";
import { HOUR, MINUTE, systemClock } from "../../../runtime/time.ts";
import { lifecycleSource } from "./lifecycle.ts";
import { maintenanceSource } from "./maintenance.ts";
import { rebalanceSource } from "./rebalance.ts";
import { spotSource } from "./spot.ts";

/** Gives these answers in turn; undefined is a 404. */
const answering = (...bodies) => ({ clock: systemClock, get: async () => bodies.shift() });

const spotIn = (ms) => JSON.stringify({ action: "stop", time: new Date(Date.now() + ms).toISOString() });
const scheduled = (Code, inMs, State = "active") =>
  JSON.stringify([{ EventId: "event-1", Code, State, NotBefore: new Date(Date.now() + inMs).toUTCString() }]);

test("a Spot notice whose time moves is one notice, and a 404 ends it only after its time", async () => {
  const source = spotSource(answering(spotIn(MINUTE), spotIn(2 * MINUTE), undefined));
  const { active } = await source.read([]);
  expect((await source.read([])).active).toEqual(active);
  const { isOver } = await source.read([]);
  expect([isOver(active[0]), isOver({ deadline: Date.now() - 1 })]).toEqual([false, true]);
});

test("a Spot notice waits for a shorter lead time", async () => {
  expect((await spotSource(answering(spotIn(2 * MINUTE)), MINUTE).read([])).active).toEqual([]);
});

test.for([
  ["Terminated", 1, false],
  ["Warmed:Stopped", 1, false],
  ["Warmed:Hibernated", 1, false],
  ["Warmed:Terminated", 1, false],
  ["InService", 0, true],
  ["Standby", 0, false],
  [undefined, 0, false],
])("the target state %s makes %i notices; others are over: %s", async ([state, notices, over]) => {
  const { active, isOver } = await lifecycleSource(answering(state), silentLog).read([]);
  expect([active.length, isOver({})]).toEqual([notices, over]);
});

const TWO_WEEKS = 14 * 24 * HOUR;

test.for([
  {
    name: "a distant reboot drains at once, against its window",
    body: scheduled("system-reboot", TWO_WEEKS),
    active: [{ forced: true, deadline: expect.any(Number) }],
  },
  {
    name: "with a lead time it waits",
    body: scheduled("system-reboot", TWO_WEEKS),
    leadMs: HOUR,
    active: [],
  },
  {
    name: "an open window is no deadline",
    body: scheduled("instance-stop", -HOUR),
    active: [{ deadline: undefined }],
  },
  {
    name: "work that keeps the machine up forces nothing",
    body: scheduled("system-maintenance", HOUR),
    active: [{ forced: false }],
  },
  { name: "a completed event is over", body: scheduled("system-reboot", HOUR, "completed"), active: [] },
])("maintenance: $name", async ({ body, leadMs, active }) => {
  const source = maintenanceSource(answering(body), { leadMs, bootedAt: 0 });
  expect((await source.read([])).active).toMatchObject(active);
});

test.for(["<html>", "null", "{}", "[null]", '{"action":"stop","time":"soon","noticeTime":1}'])(
  "%s is an error for every source, and never an all-clear",
  async (body) => {
    const sources = [
      spotSource(answering(body)),
      rebalanceSource(answering(body), "drain"),
      lifecycleSource(answering(body), silentLog),
      maintenanceSource(answering(body), { bootedAt: 0 }),
    ];
    for (const source of sources) await expect(source.read([])).rejects.toThrow("makes no sense");
  },
);
