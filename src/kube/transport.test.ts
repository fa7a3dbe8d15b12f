import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { serveOnLoopback } from "../sandbox/loopback.ts";
import { Transport } from "./transport.ts";

test("a backlog costs no call its time, lets a patch by, and drops a call that is called off", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const seen = [];
  const server = await serveOnLoopback((request, response) => {
    seen.push(request.url);
    vi.advanceTimersByTime(100);
    response.end();
  });
  onTestFinished(server.close);
  const transport = new Transport({ server: server.url, credentials: async () => ({}) }, 1);
  const send = (method, path, signal) => transport.exchange({ method, path, signal, timeoutMs: 3000 }, text);
  const backlog = Array.from({ length: 35 }, (_, index) => send("GET", `/${index}`));
  const calledOff = new AbortController();
  const dropped = send("GET", "/dropped", calledOff.signal);
  calledOff.abort(new Error("called off"));
  await Promise.all([...backlog, send("PATCH", "/cordon"), expect(dropped).rejects.toThrow("called off")]);
  expect([seen.length, seen[1]]).toEqual([36, "/cordon"]);
});
