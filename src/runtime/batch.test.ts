import { expect, test } from "vitest";
import { batched } from "./batch.ts";
import { sleep } from "./time.ts";

test("one at a time, keys gather until the call before theirs has ended, even in failure", async () => {
  const calls = [];
  const fetch = (keys) => new Promise((resolve, reject) => calls.push({ keys, resolve, reject }));
  const lookUp = batched({ waitMs: 0, maxKeys: Infinity, oneAtATime: true, fetch });
  const first = lookUp("a").catch(() => "failed");
  await expect.poll(() => calls.length).toBe(1);
  const second = lookUp("a");
  await sleep(1);
  const third = lookUp("b");
  calls[0].reject(new Error());
  await expect.poll(() => calls[1]?.keys).toEqual(["a", "b"]);
  calls[1].resolve(new Map([["a", "fresh"]]));
  expect(await Promise.all([first, second, third])).toEqual(["failed", "fresh", undefined]);
});
