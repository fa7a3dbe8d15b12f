import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { inspect } from "node:util";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { UsageError } from "../runtime/errors.ts";
import { createWebhook } from "./webhook.ts";

const notification = { EventID: "e1", Kind: "SPOT_ITN", NodeName: "n1", Description: 'Spot "ITN"\n' };
const unset = { url: "", headers: "", template: "", templateFile: "", proxy: "" };

function hook(options, patience = {}) {
  const lines = [];
  const log = pino({ base: null }, { write: (line) => lines.push(line) });
  const quick = { attemptMs: 30_000, firstWaitMs: 1, longestWaitMs: 5, totalMs: 30_000, ...patience };
  const webhook = createWebhook({ ...unset, ...options }, log, quick);
  return { send: (more = {}) => webhook.send({ ...notification, ...more }), logged: () => lines.join("") };
}

/** Gives each reply in turn, then 200. */
async function receiver(...replies) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ url: request.url, headers: request.headers, body: await text(request) });
    const [status, headers] = [replies.shift() ?? 200].flat();
    if (status === "drop") request.socket.destroy();
    else if (status !== "stall") response.writeHead(status, headers).end("s3cret");
  });
  server.on("connect", (request, socket) => {
    requests.push({ url: request.url, headers: request.headers });
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { requests, host, url: `http://${host}/s3cret` };
}

test("posts the handler's default message, as valid JSON", async () => {
  const { url, requests } = await receiver();
  expect(await hook({ url }).send({ InstanceID: "i-1", StartTime: new Date("2021-03-02T18:02:00Z") })).toBe(
    true,
  );
  expect(requests[0].headers["content-type"]).toBe("application/json");
  expect(JSON.parse(requests[0].body).text).toBe(
    '[NTH][Instance Interruption] EventID: e1 - Kind: SPOT_ITN - Instance: i-1 - Node: n1 - Description: Spot "ITN"\n - Start Time: 2021-03-02 18:02:00 +0000 UTC',
  );
});

test("retries a dropped connection, a 503 and a 429, and logs no secret", async () => {
  const { url, host, requests } = await receiver("drop", 503, 429);
  const { send, logged } = hook({ url, headers: '{"Authorization":"s3cret"}' });
  expect(await send()).toBe(true);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(Array(4).fill("s3cret"));
  expect(requests[0].headers["content-type"]).toBeUndefined();
  expect(logged()).toMatch(/ECONNRESET.*503.*429/s);
  expect(logged()).not.toMatch(new RegExp(`s3cret|${host}`));
});

test("retries a receiver that stalls", async () => {
  const { url } = await receiver("stall");
  const { send, logged } = hook({ url }, { attemptMs: 300 });
  expect(await send()).toBe(true);
  expect(logged()).toContain("ETIMEDOUT");
});

test.each([
  ["a refusal", 404],
  ["a wait longer than its patience", [429, { "retry-after": "3600" }]],
  ["a redirect to another origin", [307, { location: "http://127.0.0.1:1/" }]],
])("gives up at once on %s", async (_, reply) => {
  const { url, requests } = await receiver(reply);
  const { send, logged } = hook({ url });
  expect(await send()).toBe(false);
  expect(requests).toHaveLength(1);
  expect(logged()).toContain('"attempts":1,"status"');
});

test("gives up on a receiver that keeps failing", async () => {
  const { url } = await receiver(...Array(1000).fill(500));
  expect(await hook({ url }, { totalMs: 50 }).send()).toBe(false);
});

test("follows a redirect within the origin", async () => {
  const { url, requests } = await receiver([308, { location: "/moved" }]);
  expect(await hook({ url }).send()).toBe(true);
  expect(requests[1]).toMatchObject({ url: "/moved", body: requests[0].body });
});

test.each(["http://", "tcp://", ""])("goes through a proxy written as %shost:port", async (scheme) => {
  const [proxy, target] = [await receiver(), await receiver()];
  expect(await hook({ url: target.url, proxy: `${scheme}u:p@${proxy.host}` }).send()).toBe(true);
  expect(proxy.requests).toMatchObject([
    { url: target.url, headers: { "proxy-authorization": "Basic dTpw" } },
  ]);
  expect(JSON.parse(proxy.requests[0].body).text).toContain("e1");
});

test("asks the proxy for a tunnel to an https receiver", async () => {
  const [proxy, target] = [await receiver(), await receiver()];
  const { send, logged } = hook({ url: `https://${target.host}/s3cret`, proxy: proxy.host });
  expect(await send()).toBe(false);
  expect(proxy.requests).toMatchObject([{ url: target.host }]);
  expect(logged()).toContain('"status":403');
});

test("reads the template file for each message, and keeps the last valid one", async () => {
  const folder = mkdtempSync(join(tmpdir(), "nodetide-webhook-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const templateFile = join(folder, "template");
  const { url, requests } = await receiver();
  writeFileSync(templateFile, "\uFEFFone {{ .NodeName }}");
  const { send } = hook({ url, templateFile, template: "ignored" });
  for (const next of ["two", "{{ broken", ""]) {
    await send();
    writeFileSync(templateFile, next);
  }
  expect(requests.map(({ body }) => body)).toEqual(["one n1", "two", "two"]);
});

test("sends the default message when the template fails on real data", async () => {
  const { url, requests } = await receiver();
  const { send, logged } = hook({ url, template: "{{ if .Pods }}{{ index .Pods 5 }}{{ end }}" });
  expect(await send({ Pods: ["a"] })).toBe(true);
  expect(requests[0].body).toContain("[NTH]");
  expect(logged()).toContain("line 1, column 18");
});

test.each([
  [{ url: "s3cret.example/x" }, "--webhook-url"],
  [{ proxy: "socks5://s3cret" }, "--webhook-proxy"],
  [{ proxy: "http://u:s3cret%@127.0.0.1" }, "--webhook-proxy"],
  [{ headers: '{"a":s3cret}' }, "--webhook-headers"],
  [{ headers: '{"a":["s3cret"]}' }, "--webhook-headers: header 1"],
  [{ headers: '{"a":"b","s3cret x":"c"}' }, "--webhook-headers: header 2"],
  [{ template: "s3cret\n{{ lower 1 }}" }, "--webhook-template: line 2, column 4"],
  [{ templateFile: tmpdir() }, "--webhook-template-file"],
])("refuses %j by its flag, without quoting it", async (options, message) => {
  const error = await (async () => hook({ url: "http://127.0.0.1:1/", ...options }))().catch(
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toContain(message);
  expect(inspect(error)).not.toContain("s3cret");
});
