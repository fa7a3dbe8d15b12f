import { expect, test } from "vitest";
import { childController } from "./signals.ts";

test("an abort reaches every descendant with its reason, also a later one, and no parent or sibling", () => {
  const parent = new AbortController();
  const [ended, child] = [childController(parent.signal), childController(parent.signal)];
  const grandchild = childController(child.signal);
  ended.abort();
  expect([parent, child].map(({ signal }) => signal.aborted)).toEqual([false, false]);
  parent.abort("stop");
  const reasons = [ended, child, grandchild, childController(child.signal)].map(
    ({ signal }) => signal.reason,
  );
  expect(reasons).toEqual([expect.objectContaining({ name: "AbortError" }), "stop", "stop", "stop"]);
});
