import { expect, test } from "vitest";
import { STOP_SECONDS, stopMs } from "./pod-state.ts";

const sleeps = (seconds) => ({ sleep: { seconds } });
const runs = (...command) => ({ exec: { command } });

test.each([
  { name: "with no hook stops at once", hooks: [undefined], seconds: 0 },
  { name: "waits for a sleep hook", hooks: [sleeps(5)], seconds: 5 },
  { name: "waits for a hook that runs sleep", hooks: [runs("/bin/sleep", "7")], seconds: 7 },
  { name: "waits for a shell's sleep", hooks: [runs("sh", "-c", "sleep 4; nginx -s quit")], seconds: 4 },
  { name: "runs its containers' hooks side by side", hooks: [sleeps(5), sleeps(8)], seconds: 8 },
  { name: "gets SIGTERM only after its hook", hooks: [sleeps(5)], stop: 3, seconds: 8 },
  { name: "spends its grace period on the hook too", hooks: [sleeps(5)], stop: 99, seconds: 30 },
  { name: "has its hook cut off with the grace period", hooks: [runs("sleep", "99")], seconds: 30 },
  { name: "has 2 s more after a hook that was cut off", hooks: [runs("sleep", "99")], stop: 99, seconds: 32 },
])("a deleted pod $name", ({ hooks, stop = 0, seconds }) => {
  const metadata = { deletionGracePeriodSeconds: 30, annotations: { [STOP_SECONDS]: String(stop) } };
  const containers = hooks.map((preStop) => ({ lifecycle: { preStop } }));
  expect(stopMs({ metadata, spec: { containers } })).toBe(seconds * 1000);
});
