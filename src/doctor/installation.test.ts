import { expect, test } from "vitest";
import { checkMarkOnly } from "./installation.ts";

const program = (...words) => ({ title: "DaemonSet a", words, env: [] });

test.each([
  ["no controller", [], 1],
  ["a controller that does not drain", [program("--finish-drains=false")], 1],
  ["a default controller", [program()], 0],
])("an agent that only marks, beside %s", (_, controllers, warnings) => {
  const agents = [program("--mark-only"), program()];
  expect(checkMarkOnly({ agents, controllers })).toHaveLength(warnings);
});
