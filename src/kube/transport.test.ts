import { KeyObject, webcrypto } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { SubjectAlternativeNameExtension, X509CertificateGenerator } from "@peculiar/x509";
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

test.for([
  { has: { type: "ip", value: "::1" }, trusted: true },
  { has: { type: "dns", value: "kubernetes.default.svc" }, trusted: true },
  { has: { type: "ip", value: "::2" }, trusted: false },
  { has: { type: "dns", value: "example.com" }, trusted: false },
])(
  "at an IPv6 address, a certificate for $has.value is trusted: $trusted",
  async ({ has, trusted }, { skip }) => {
    // As on the releases of Node.js that match no IPv6 address.
    const broken = vi.spyOn(tls, "checkServerIdentity").mockReturnValue(new Error("does not match"));
    onTestFinished(() => broken.mockRestore());
    const signingAlgorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
    const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ["sign", "verify"]);
    const extensions = [new SubjectAlternativeNameExtension([has])];
    const request = { name: "CN=api", keys, signingAlgorithm, extensions };
    const cert = (await X509CertificateGenerator.createSelfSigned(request, webcrypto)).toString("pem");
    const key = KeyObject.from(keys.privateKey).export({ type: "sec1", format: "pem" });
    const server = createServer({ cert, key }, (_, response) => response.end("trusted")).listen(0, "::1");
    await once(server, "listening").catch(() => skip("this machine has no IPv6 loopback"));
    onTestFinished(() => void server.close().closeAllConnections());

    const connection = {
      server: `https://[::1]:${server.address().port}`,
      serviceName: "kubernetes.default.svc",
      credentials: async () => ({ ca: cert }),
    };
    const answer = new Transport(connection, 1).exchange({ method: "GET", path: "/" }, text);
    expect(await answer.catch((error) => error.message)).toBe(trusted ? "trusted" : "does not match");
  },
);
