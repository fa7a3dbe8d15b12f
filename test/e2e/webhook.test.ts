import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { makeCertificates } from "../../src/sandbox/control-plane/certificates.ts";
import { pod, retry, useSandbox } from "../support/sandbox.ts";

const sandbox = await useSandbox({ controller: false, agents: false });

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return server.address().port;
}

function fileOf(name, text) {
  const path = join(sandbox.workspace.folder, name);
  writeFileSync(path, text);
  return path;
}

// The proxy's code is a chunk of its own in the bundle, which no unit test loads.
test("the agent posts a user's template over TLS and through a proxy, and logs no secret", async () => {
  const { ca, cert, key } = await makeCertificates();
  const received = [];
  const port = await listen(
    createHttpsServer({ cert, key }, async (request, response) => {
      received.push({ url: request.url, token: request.headers.authorization, body: await json(request) });
      response.end();
    }),
  );
  const tunnels = [];
  const proxyPort = await listen(
    createHttpServer().on("connect", (request, socket) => {
      tunnels.push(request.url);
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(socket, connect(port, "127.0.0.1"), socket, () => {});
    }),
  );

  const [{ name, id }] = await sandbox.addGroup("workers", { spot: true, labels: { team: "search" } });
  await sandbox.apply(pod("web", { nodeName: name }));
  await sandbox.readyPods("web", 1);
  const template = '{"kind":"{{ lower .Kind }}","team":"{{ .NodeLabels.team }}","pods":{{ toJson .Pods }}}';
  const agent = await sandbox.startNodetide(["agent"], {
    env: {
      NODE_NAME: name,
      INSTANCE_METADATA_URL: sandbox.aws.metadataOf(id).url,
      NODE_EXTRA_CA_CERTS: fileOf("webhook-ca.pem", ca),
      WEBHOOK_URL: `https://127.0.0.1:${port}/s3cret`,
      WEBHOOK_HEADERS: '{"Authorization":"s3cret"}',
      WEBHOOK_PROXY: `tcp://user:s3cret@127.0.0.1:${proxyPort}`,
      WEBHOOK_TEMPLATE_FILE: fileOf("webhook-template", template),
    },
  });
  sandbox.interrupt(name, "spot");

  await retry(() => expect(agent.logs()).toMatch(/Webhook (not )?delivered/));
  expect(received).toEqual([
    { url: "/s3cret", token: "s3cret", body: { kind: "spot_itn", team: "search", pods: ["web"] } },
  ]);
  expect(tunnels).toEqual([`127.0.0.1:${port}`]);
  expect(agent.logs()).not.toContain("s3cret");
});
