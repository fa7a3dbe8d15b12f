import { expect, onTestFinished, test } from "vitest";
import { serveOnLoopback } from "./loopback.ts";

test("a connection is kept open with no time limit", async () => {
  const server = await serveOnLoopback((_, response) => response.end());
  onTestFinished(server.close);
  const { headers } = await fetch(server.url);
  expect([headers.get("connection"), headers.get("keep-alive")]).toEqual(["keep-alive", null]);
});
