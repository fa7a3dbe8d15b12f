import { expect, onTestFinished, test, vi } from "vitest";
import { HOUR, systemClock } from "../../../runtime/time.ts";
import { serveOnLoopback } from "../../../sandbox/loopback.ts";
import { Imds } from "./imds.ts";

const notFound = (response) => response.writeHead(404).end("404 - Not Found");

/** Follows a path that has given one 404. `asked` tells a probe from a proper request, which names its connection. */
async function following(clock = systemClock) {
  const service = { answer: notFound, tokens: 0, asked: [] };
  const server = await serveOnLoopback(({ method, url, headers }, response) => {
    if (method === "PUT") return void response.end(`token-${++service.tokens}`);
    service.asked.push(headers.connection ? "request" : "probe");
    const isAdmitted = headers["x-aws-ec2-metadata-token"] === `token-${service.tokens}`;
    if (!isAdmitted || url !== "/base/latest/notice") response.writeHead(401).end();
    else service.answer(response);
  });
  onTestFinished(server.close);
  const next = new Imds(`${server.url}/base/`, clock).follow("notice");
  await next();
  return { service, next };
}

test("only probes a path while it gives 404, and reads it properly while it has a notice", async () => {
  // No probe times out, however slow the machine.
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const { service, next } = await following();
  expect([await next(), await next()]).toEqual([undefined, undefined]);
  service.answer = (response) => response.end("soon");
  expect([await next(), await next()]).toEqual(["soon", "soon"]);
  expect(service.asked).toEqual(["request", "probe", "probe", "probe", "request", "request"]);
});

test.for([
  ["closes each connection", (response) => notFound(response.setHeader("connection", "close"))],
  ["never ends its answer", (response) => response.writeHead(404).write("404")],
  ["cuts the connection", (response) => response.destroy()],
  ["stays silent", () => {}],
])("sees the next notice after a probe of a service that %s", async ([, fault]) => {
  const { service, next } = await following();
  service.answer = (response) => {
    service.answer = notFound;
    fault(response);
  };
  expect(await next()).toBeUndefined();
  service.answer = (response) => response.end("soon");
  expect(await next()).toBe("soon");
});

test("a failure is not taken for a 404", async () => {
  const { service, next } = await following();
  service.answer = (response) => response.writeHead(500).end("HTTP/1.1 404 ");
  await expect(next()).rejects.toThrow("answered 500");
});

test("renews a token that is refused, and one that is about to expire", async () => {
  let now = 0;
  const { service, next } = await following({ ...systemClock, now: () => now });
  service.tokens++;
  expect([await next(), service.tokens]).toEqual([undefined, 3]);
  now += HOUR;
  await next();
  await expect.poll(() => service.tokens, { timeout: 30_000 }).toBe(4);
});
