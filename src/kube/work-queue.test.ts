import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { silentLog } from "../runtime/log.ts";
import { WorkQueue } from "./work-queue.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const slowly = () => new Promise((resolve) => setTimeout(resolve, 100));
const fail = () => Promise.reject(new Error("no"));

function queueOf(work, concurrency = 2) {
  const life = new AbortController();
  const log = { ...silentLog, warn: vi.fn() };
  const worked = [];
  const record = (key) => {
    worked.push(key);
    return work(key);
  };
  const queue = new WorkQueue({ name: "Working", log, signal: life.signal, concurrency, work: record });
  return { queue, worked, log, life };
}

test("a key added while it runs is run once more, afterwards", async () => {
  const { queue, worked } = queueOf(slowly);
  for (const key of ["a", "a", "a"]) queue.add(key);
  await pass(50);
  expect(worked).toEqual(["a"]);
  await pass(1000);
  expect(worked).toEqual(["a", "a"]);
});

test("no more keys run at once than allowed", async () => {
  const { queue, worked } = queueOf(slowly);
  for (const key of ["a", "b", "c"]) queue.add(key);
  await pass(50);
  expect(worked).toEqual(["a", "b"]);
  await pass(100);
  expect(worked).toEqual(["a", "b", "c"]);
});

test("the earliest of several delays holds, and work may ask to be repeated", async () => {
  const { queue, worked } = queueOf(async () => ({ requeueAfterMs: 5000 }));
  for (const ms of [3000, 1000, 2000]) queue.add("a", ms);
  await pass(999);
  expect(worked).toHaveLength(0);
  await pass(5000);
  expect(worked).toHaveLength(1);
  await pass(2);
  expect(worked).toHaveLength(2);
});

test("a failing key backs off however often it is added, and is logged once", async () => {
  const { queue, worked, log } = queueOf(fail);
  for (let second = 0; second < 60; second++) {
    queue.add("a");
    await pass(1000);
  }
  const tries = worked.length;
  expect(tries).toBeGreaterThan(5);
  expect(tries).toBeLessThan(12);
  expect(log.warn).toHaveBeenCalledOnce();
  queue.forgetAndAdd("a");
  await pass();
  expect(worked).toHaveLength(tries + 1);
});

test("the retries of all keys together are limited", async () => {
  const { queue, worked } = queueOf(fail);
  for (let key = 0; key < 1000; key++) queue.add(String(key));
  await pass(10_000);
  expect(worked.length - 1000).toBeLessThanOrEqual(100 + 20 * 10);
});

test("nothing starts after the signal, and no timer is left", async () => {
  const { queue, worked, life } = queueOf(slowly, 1);
  queue.add("running");
  queue.add("waiting");
  queue.add("delayed", 5000);
  await pass();
  life.abort();
  await Promise.all([queue.settled(), pass(100)]);
  expect(worked).toEqual(["running"]);
  expect(vi.getTimerCount()).toBe(0);
});
