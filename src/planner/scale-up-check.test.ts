import { expect, test } from "vitest";
import { ZONE } from "../api/well-known-labels.ts";
import { planScaleDown } from "./scale-down.ts";
import { group, joins, node, pod, snapshot } from "./testing/objects.ts";

const follower = pod("web", { on: "a1", spec: joins("api", ZONE) });
const leader = pod("api", { on: "a1", app: "api", cpu: "100m" });
const nodes = [
  node("a1"),
  node("closed", { taints: [{ key: "team", effect: "NoSchedule" }] }),
  node("c1", { zone: "c" }),
];

const result = (pods) =>
  planScaleDown(snapshot({ nodes, pods, groups: [group("g", { nodes: ["a1"] })] }), new Map()).nodes.get(
    "a1",
  );

test("removes a node whose pods can follow each other to another zone", () => {
  expect(result([follower, leader]).kind).toBe("remove");
});

test("keeps it if scale-up would launch a machine for the pod that has yet to follow", () => {
  expect(result([follower, leader, pod("api-2", { on: "closed", app: "api" })])).toEqual({
    kind: "keep",
    why: expect.stringContaining("might have to grow again"),
  });
});
