import { expect, test } from "vitest";
import { HOUR, systemClock } from "../../../runtime/time.ts";
import { serveOnLoopback } from "../../../sandbox/loopback.ts";
import { Imds } from "./imds.ts";

test("renews a token that is refused, and one that is about to expire", async ({ onTestFinished }) => {
  let [now, tokens] = [0, 0];
  const server = await serveOnLoopback(({ method, headers }, response) => {
    if (method === "PUT") response.end(`token-${++tokens}`);
    else response.writeHead(headers["x-aws-ec2-metadata-token"] === `token-${tokens}` ? 404 : 401).end();
  });
  onTestFinished(server.close);
  const imds = new Imds(server.url, { ...systemClock, now: () => now });
  await imds.get("notice");
  tokens++;
  expect([await imds.get("notice"), tokens]).toEqual([undefined, 3]);
  now += HOUR;
  await imds.get("notice");
  await expect.poll(() => tokens, { timeout: 30_000 }).toBe(4);
});
