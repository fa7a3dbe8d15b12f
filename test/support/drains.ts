import { expect } from "vitest";
import { BUDGETS, NODES } from "../../src/kube/resources.ts";
import { retry, waitFor } from "./wait.ts";

/** Follows a drain from outside, by the Node's name. */
export function followDrains({ kube, podsOn }) {
  const nodeOf = (name) => kube.get(NODES, name);
  const taintKeys = async (name) => ((await nodeOf(name)).spec.taints ?? []).map(({ key }) => key);
  const podNames = async (name) => (await podsOn(name)).map(({ metadata }) => metadata.name);
  const emptied = (name) => retry(async () => expect(await podsOn(name)).toEqual([]));
  const cordoned = (name) => waitFor(async () => (await nodeOf(name)).spec.unschedulable);
  const schedulable = (name) =>
    retry(async () =>
      expect([(await nodeOf(name)).spec.unschedulable, await taintKeys(name)]).toEqual([undefined, []]),
    );
  const unblock = (app) => kube.delete(BUDGETS, { name: app, namespace: "default" });
  return { nodeOf, taintKeys, podNames, emptied, cordoned, schedulable, unblock };
}
