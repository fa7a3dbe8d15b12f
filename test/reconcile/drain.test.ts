import { expect, test } from "vitest";
import { keyOf } from "../../src/api/objects.ts";
import { PODS } from "../../src/kube/resources.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { waitFor } from "../support/wait.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();
const { kube, host } = world;

/** A group whose one machine runs one pod, and which has just been told to give it up. */
async function shrinking(name, podOptions) {
  const group = world.group(name);
  await group.create({ size: 1 }, { replicas: 1 });
  await group.settled(1);
  await group.run(1, podOptions);
  const [pod] = await world.readyPods(name, 1);
  await group.declare({ replicas: 0 });
  return { group, pod };
}

test("a pod that tolerates every taint is evicted once, and its successor stops with the machine", async () => {
  const { group, pod } = await shrinking("tolerant", {
    spec: { tolerations: [{ operator: "Exists" }] },
    stopSeconds: 1,
  });
  await world.until(async () => (await group.status()).ledger.removals.length > 0);
  await waitFor(async () => !(await kube.get(PODS, pod.metadata)));
  const [successor] = await world.readyPods("tolerant", 1);
  await group.settled(0);
  expect(host.undrained.at(-1).pods).toEqual([keyOf(successor)]);
  expect(host.violations.splice(0)).toHaveLength(1);
  expect(await group.events("DrainRolledBack")).toEqual([]);
});

test("a grace period longer than the drain's time-out is waited out", async () => {
  const { group, pod } = await shrinking("patient", { graceSeconds: 3600, stopSeconds: 3600 });
  await world.until(async () => Boolean((await kube.get(PODS, pod.metadata)).metadata.deletionTimestamp));
  await world.runFor(40 * MINUTE, 5 * MINUTE);
  expect((await group.status()).ledger.removals).toMatchObject([{ state: "Draining" }]);
  expect(group.inService()).toHaveLength(1);
  expect(await group.events("DrainRolledBack")).toEqual([]);
});
