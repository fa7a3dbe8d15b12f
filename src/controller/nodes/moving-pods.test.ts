import { expect, test } from "vitest";
import { keyOf } from "../../api/objects.ts";
import { Store } from "../../kube/store.ts";
import { NOW, pod } from "../../planner/testing/objects.ts";
import { MovingPods } from "./moving-pods.ts";

const replica = (name, status = "True") =>
  pod(name, { on: "n", status: { conditions: [{ type: "Ready", status }] } });

/** Of three Ready replicas, `a` has been let go. */
function evicting() {
  const pods = new Store();
  const [a, b] = ["a", "b", "c"].map((name) => replica(name));
  for (const one of [a, b, replica("c")]) pods.put(one);
  const moving = new MovingPods({ cache: { workloads: { pods } }, clock: { now: () => NOW } });
  moving.note(a, "evict");
  const remove = (name) => pods.remove(keyOf(replica(name)));
  return { moving, a, remove, add: (...how) => pods.put(replica(...how)), isShort: () => moving.isShort(b) };
}

test("a workload is short until the evicted pod's successor exists and is Ready", () => {
  const { moving, a, add, remove, isShort } = evicting();
  remove("a");
  moving.stay(a);
  expect(isShort()).toBe(true);
  add("d", "False");
  expect(isShort()).toBe(true);
  add("d");
  expect(isShort()).toBe(false);
});

test.for(["d", "c"])("one that is scaled down after that, and loses %s, is not", (name) => {
  const { add, remove, isShort } = evicting();
  remove("a");
  add("d", name === "d" ? "False" : "True");
  remove(name);
  expect(isShort()).toBe(false);
});

test("nor is one that is scaled down while its pod stays", () => {
  const { moving, a, remove, isShort } = evicting();
  moving.stay(a);
  remove("c");
  expect(isShort()).toBe(false);
});
