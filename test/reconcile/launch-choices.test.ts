import { expect, test } from "vitest";
import { viewCluster } from "../../src/cluster/snapshot.ts";
import { planScaleDown } from "../../src/planner/scale-down.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();
const { apply, until, clock } = world;
const { isSettled } = watchGcpGroups(world);

const settled = (group, size, former = []) =>
  until(() => isSettled(group, size, former), { every: 5 * SECOND });

test("a schedule grows its group at its start, says so, and lets it shrink after its end", async () => {
  // India is five and a half hours ahead of UTC all year.
  const cronIn = (minutes) => {
    const time = new Date(clock.now() + (minutes + 330) * MINUTE);
    return `${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;
  };
  const times = { start: cronIn(5), end: cronIn(25), timeZone: "Asia/Kolkata" };
  const withSchedule = (schedule) =>
    gcpGroup("office", { autoscaling: { maxSize: 2, scaleDownAfter: "1s", schedules: [schedule] } });
  await expect(apply(withSchedule(times))).rejects.toThrow(/schedules\[0\].*set minSize, spareNodes or both/);
  await expect(apply(withSchedule({ ...times, minSize: 1, timeZone: "Asia/Nowhere" }))).rejects.toThrow(
    /schedules\[0\]\.timeZone/,
  );
  await apply(withSchedule({ ...times, minSize: 5 }));
  const office = world.group("office");
  await office.condition("SchedulesValid", "True", "Inactive");
  expect((await office.status()).targetSize).toBe(0);

  await clock.advance(5 * MINUTE);
  await settled("office", 2);
  const { cache, records } = world.term;
  const { nodes } = planScaleDown(viewCluster(cache, records.list(), clock.now()).snapshot, new Map());
  expect([...nodes.values()][0].why).toMatch(/minimum size of 2, from schedules\[0\] until .* Asia\/Kolkata/);

  await clock.advance(20 * MINUTE);
  await settled("office", 0);
});
