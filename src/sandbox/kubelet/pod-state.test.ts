import { expect, test } from "vitest";
import { endingOf, repels, STOP_SECONDS } from "./pod-state.ts";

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
  expect(endingOf({ metadata, spec: { containers, restartPolicy: "Always" } })).toEqual({
    afterMs: seconds * 1000,
    exitCode: stop > 30 ? 137 : 0,
  });
});

test("a job's pod that is deleted does not succeed", () => {
  expect(endingOf({ metadata: {}, spec: { containers: [], restartPolicy: "Never" } }).exitCode).toBe(143);
});

test.each([
  [undefined, true],
  [{ operator: "Exists" }, false],
  [{ key: "a", value: "b" }, false],
  [{ key: "a", value: "c" }, true],
  [{ key: "other", operator: "Exists" }, true],
  [{ key: "a", operator: "Exists", effect: "NoSchedule" }, true],
])("a NoExecute taint and the toleration %j: repels is %s", (toleration, expected) => {
  const taints = [
    { key: "a", value: "b", effect: "NoExecute" },
    { key: "cordon", effect: "NoSchedule" },
  ];
  expect(repels({ spec: { taints } }, { spec: { tolerations: toleration && [toleration] } })).toBe(expected);
});
