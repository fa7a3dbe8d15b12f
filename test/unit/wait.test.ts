import { expect, test } from "vitest";
import { retry, untilPasses, waitFor } from "../support/wait.ts";

const PACE = { intervalMs: 0 };

/** Gives each in turn, and throws those that are errors. */
const giving =
  (...values) =>
  () => {
    const value = values.shift();
    if (value instanceof Error) throw value;
    return value;
  };

test("waitFor passes only on a value", async () => {
  expect(await waitFor(giving(undefined, null, false, new Error("not yet"), 0), PACE)).toBe(0);
  await expect(waitFor(() => undefined, { ...PACE, timeoutMs: 0 })).rejects.toThrow("Still not true");
});

test("retry passes once nothing is thrown, and refuses a condition", async () => {
  expect(await retry(giving(new Error("not yet"), undefined, 1), PACE)).toBeUndefined();
  for (const no of [false, null]) await expect(retry(giving(no, true), PACE)).rejects.toThrow("Use waitFor");
});

test("untilPasses takes both kinds", async () => {
  expect(await untilPasses(giving(false, null, new Error("not yet"), undefined, 1), PACE)).toBeUndefined();
});
