import { expect, onTestFinished, test, vi } from "vitest";
import { soon, startBareAws } from "../../../../test/support/simulated-aws.ts";
import { silentLog } from "../../../runtime/log.ts";
import { LifecycleHooks } from "./lifecycle-hooks.ts";

const HOOK = { group: "workers", name: "drain" };
const HOUR = 3_600_000;
const { signal } = new AbortController();

async function waitingOnHook(timings) {
  const { aws, workers, membersIn, autoScaling } = await startBareAws();
  const [{ id }] = await workers({ hookSeconds: 300 });
  await autoScaling.setDesiredCapacity({ AutoScalingGroupName: "workers", DesiredCapacity: 0 });
  await membersIn("Terminating:Wait", 1);
  const warnings = [];
  const log = Object.assign(silentLog.child({}), { warn: (...words) => warnings.push(words.at(-1)) });
  const all = { heartbeatForMs: HOUR, completionDelayMs: 0, ...timings };
  const beats = () => aws.calls.filter(({ action }) => action.endsWith("Heartbeat"));
  return {
    aws,
    id,
    beats,
    warnings,
    keeper: new LifecycleHooks({ autoScaling, clock: { now: () => Date.now() } }, all, log),
  };
}

test("sends no heartbeat unless asked to", async () => {
  const { id, keeper, beats } = await waitingOnHook({});
  await keeper.keepAlive(id, HOOK, 0, signal);
  expect(beats()).toEqual([]);
});

test("beats until its time is up, with the hook still open", async () => {
  const { aws, id, keeper, beats } = await waitingOnHook({ heartbeatMs: 200, heartbeatForMs: 500 });
  // The date moves only with the beats, so a slow machine loses none.
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  aws.settings.afterCall = ({ action }) => {
    if (action.endsWith("Heartbeat")) vi.setSystemTime(Date.now() + 200);
  };
  const started = performance.now();
  await keeper.keepAlive(id, HOOK, Date.now(), signal);
  expect(beats()).toHaveLength(3);
  expect(performance.now() - started).toBeGreaterThan(3 * 200);
  expect(beats().filter(({ error }) => error)).toEqual([]);
});

test("beats at once when one is overdue, and warns of an interval that the hook cannot outlast", async () => {
  const { id, keeper, beats, warnings } = await waitingOnHook({ heartbeatMs: 300_000 });
  const stop = new AbortController();
  const beating = keeper.keepAlive(id, HOOK, Date.now() - 300_000, stop.signal);
  await soon(() => beats().length === 1 && warnings.length === 1);
  stop.abort();
  await beating;
  expect(warnings[0]).toContain("Lower --heartbeat-interval");
});
