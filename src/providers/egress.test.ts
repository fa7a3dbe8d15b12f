import { createServer } from "node:http";
import { DescribeAutoScalingGroupsCommand } from "@aws-sdk/client-auto-scaling";
import { afterAll, afterEach, expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../runtime/log.ts";
import { startGcp } from "../sandbox/gcp/cloud.ts";
import { directAccess } from "./access.ts";
import { Aws } from "./aws/client/clients.ts";
import { proxyFor } from "./egress.ts";
import { Compute } from "./gcp/client/compute.ts";

const HTTPS_PROXY = "proxy.test:3128";
const cases = [
  ["with no proxy set", "api.cloud.test", { HTTP_PROXY: HTTPS_PROXY }, false],
  ["with a proxy", "api.cloud.test", { HTTPS_PROXY }, true],
  ["with a proxy in lower case", "api.cloud.test", { https_proxy: HTTPS_PROXY }, true],
  ["on loopback", "127.0.0.1", { HTTPS_PROXY }, false],
  ["exempt by a star", "api.cloud.test", { HTTPS_PROXY, NO_PROXY: "*" }, false],
  ["exempt by name", "api.cloud.test", { HTTPS_PROXY, no_proxy: "10.0.0.0/8, API.cloud.test" }, false],
  ["exempt by domain", "api.cloud.test", { HTTPS_PROXY, NO_PROXY: "cloud.test" }, false],
  ["exempt by a pattern", "api.cloud.test", { HTTPS_PROXY, NO_PROXY: "*.cloud.test:443" }, false],
  ["exempt on another port", "api.cloud.test", { HTTPS_PROXY, NO_PROXY: "cloud.test:4430" }, true],
  ["above an exempt domain", "cloud.test", { HTTPS_PROXY, NO_PROXY: ".cloud.test," }, true],
  ["that only ends like an exempt one", "api.mycloud.test", { HTTPS_PROXY, NO_PROXY: "cloud.test" }, true],
];
for (const [name, host, env, proxied] of cases) {
  test(`a host ${name} is reached ${proxied ? "through the proxy" : "directly"}`, () => {
    expect(proxyFor(host, 443, env)?.href).toBe(proxied ? "http://proxy.test:3128/" : undefined);
  });
}

test("a proxy that cannot be used is refused, and its password is not shown", () => {
  const ask = () => proxyFor("api.cloud.test", 443, { HTTPS_PROXY: "socks5://me:secret@proxy.test" });
  expect(ask).toThrow(/^HTTPS_PROXY is not a proxy's address: use http:(?!.*secret)/);
});

const gcp = await startGcp({ host: { powerOn() {}, powerOff() {} }, bootSeconds: 0, resumeSeconds: 0 });
afterAll(() => gcp.close());
afterEach(() => vi.unstubAllEnvs());

test("both clouds' clients ask the proxy for a tunnel, with its credentials", async () => {
  const asked = new Set();
  const proxy = createServer().on("connect", ({ url, headers }, socket) => {
    asked.add(`${url} ${atob(headers["proxy-authorization"].split(" ")[1])}`);
    socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void proxy.close());
  const env = {
    ...gcp.envFor("controller"),
    AWS_ACCESS_KEY_ID: "id",
    AWS_SECRET_ACCESS_KEY: "key",
    HTTPS_PROXY: `http://me:secret@127.0.0.1:${proxy.address().port}`,
    NO_PROXY: "127.0.0.1",
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);

  const access = directAccess(silentLog);
  const { autoScalingOnce } = new Aws(access, { region: "us-east-1", endpoint: "https://aws.invalid" });
  await expect(autoScalingOnce.send(new DescribeAutoScalingGroupsCommand({}))).rejects.toThrow();
  const vm = { project: "sandbox", zone: "us-central1-a", name: "any" };
  await expect(new Compute(access, "https://gcp.invalid").getVm(vm)).rejects.toThrow("HTTP 403");
  expect([...asked]).toEqual(["aws.invalid:443 me:secret", "gcp.invalid:443 me:secret"]);
});
