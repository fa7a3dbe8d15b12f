import { expect, test } from "vitest";
import { node } from "../inventory/testing/machines.ts";
import { patchHandBack, patchHandOver } from "./hand-over.ts";

const CORDON = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
const AUTOSCALER = { key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" };

test.each([
  ["an operator's cordon, which came before the autoscaler's taint, stays", [CORDON, AUTOSCALER], undefined],
  ["the autoscaler's own cordon goes", [AUTOSCALER, CORDON], null],
])("when a Node is kept after all, %s", (_, taints, unschedulable) => {
  const drained = { ...node(1), spec: { unschedulable: true, taints } };
  expect(patchHandBack({ ...drained, ...patchHandOver(drained) }).spec).toEqual({
    unschedulable,
    taints: [CORDON],
  });
});
