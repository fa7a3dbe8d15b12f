import { expect, test, vi } from "vitest";
import { serveOnLoopback } from "../../../sandbox/loopback.ts";
import { Credentials } from "./credentials.ts";

test.for([
  ["drops the connection", (response) => response.destroy(), "Unavailable"],
  ["has no service account", (response) => response.writeHead(404).end(), "NoCredentials"],
])("a metadata server that %s", async ([, answerToken, reason], { onTestFinished }) => {
  const server = await serveOnLoopback((request, response) => {
    response.setHeader("Metadata-Flavor", "Google");
    if (request.url.includes("/token")) answerToken(response);
    else response.end("{}");
  });
  vi.stubEnv("GCE_METADATA_HOST", new URL(server.url).host);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    return server.close();
  });
  await expect(new Credentials("compute").headers()).rejects.toMatchObject({ reason });
});
