import { expect, test } from "vitest";
import { commandsOf, planConsolidation } from "./consolidation.ts";
import { planPlaces } from "./places.ts";
import { budget, group, node, pods, snapshot } from "./testing/objects.ts";

/** Four groups, whose nodes of 2 CPU each run one small pod. Few may go, which keeps the search short. */
function cluster(count, more = {}) {
  const names = Array.from({ length: count }, (_, at) => `n${at}`);
  const groups = [0, 1, 2, 3].map((index) => {
    const own = names.filter((_, at) => at % 4 === index);
    const nodePrices = new Map(own.slice(-4).map((name) => [name, 0.1]));
    const templatePrices = new Map([["a", 0.1]]);
    return group(`g${index}`, {
      nodes: own,
      consolidates: true,
      nodePrices,
      templatePrices,
      minSize: own.length - 3,
    });
  });
  return snapshot({
    groups,
    nodes: names.map((name) => node(name)),
    pods: names.flatMap((on) => pods(1, { on })),
    ...more,
  });
}

const groupsOf = (given, { remove }) =>
  given.groups.filter(({ nodes }) => nodes.some((name) => remove.includes(name))).map(({ name }) => name);

test("finds a command for each 500 nodes, in groups of its own and above their minimums", () => {
  expect(commandsOf(planConsolidation(cluster(996)))).toHaveLength(1);
  const given = cluster(2000);
  const commands = commandsOf(planConsolidation(given));
  expect(commands.map((command) => groupsOf(given, command)).sort()).toEqual([
    ["g0"],
    ["g1"],
    ["g2"],
    ["g3"],
  ]);
  expect(commands.map(({ remove }) => remove.length)).toEqual([3, 3, 3, 3]);
});

test("runs commands together only as far as a budget that they share allows", () => {
  const within = (allowed) =>
    commandsOf(planConsolidation(cluster(1000, { budgets: [budget("web", allowed)] })));
  expect(within(1)).toHaveLength(1);
  expect(within(100)).toHaveLength(2);
});

test("plans no place on a node that another command removes", () => {
  const given = snapshot({ nodes: [node("own"), node("other")], pods: pods(1, { on: "own" }) });
  const remainder = { nodes: ["own"], priority: 0 };
  expect(planPlaces(given, remainder)).toEqual({ nodes: new Map(), reserved: new Set() });
  expect(planPlaces({ ...given, consolidating: new Set(["own", "other"]) }, remainder)).toBe(
    "default/web-own-0",
  );
});
