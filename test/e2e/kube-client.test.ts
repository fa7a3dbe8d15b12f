import { KeyObject, webcrypto } from "node:crypto";
import { delimiter, dirname } from "node:path";
import { X509CertificateGenerator } from "@peculiar/x509";
import { afterAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { KubeClient } from "../../src/kube/client.ts";
import { connect } from "../../src/kube/connection.ts";
import { EventRecorder } from "../../src/kube/events.ts";
import { EVENTS, NODES } from "../../src/kube/resources.ts";
import { UsageError } from "../../src/runtime/errors.ts";
import { silentLog } from "../../src/runtime/log.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import { Service } from "../../src/sandbox/service.ts";
import { Workspace } from "../../src/sandbox/workspace.ts";
import { TestClock } from "../support/clock.ts";
import { CONFIG_MAPS, retry, useCluster } from "../support/cluster.ts";

async function selfSigned(name) {
  const signingAlgorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(signingAlgorithm, true, ["sign", "verify"]);
  const cert = await X509CertificateGenerator.createSelfSigned({ name, keys, signingAlgorithm }, webcrypto);
  return {
    cert: cert.toString("pem"),
    key: KeyObject.from(keys.privateKey).export({ type: "sec1", format: "pem" }),
  };
}

const home = new Workspace();
afterAll(() => home.close());
const { cert, key } = await selfSigned("CN=holder");
home.write("holder.key", key);
const cluster = await useCluster({ apiServerArgs: [`--client-ca-file=${home.write("holder.crt", cert)}`] });
const { kube, controlPlane } = cluster;
const { server, ca, tokens } = controlPlane;
home.write("ca.crt", ca);

async function whoIs(client, options = {}) {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  return (await client.request({ method: "POST", path, body: {}, ...options })).status.userInfo.username;
}

describe("a kubeconfig", () => {
  const config = (user, clusterFields = {}) => ({
    clusters: [{ name: "c", cluster: { server, "certificate-authority": "ca.crt", ...clusterFields } }],
    users: [{ name: "u", user }],
    contexts: [{ name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  });
  const file = (content, name = "config") =>
    home.write(name, typeof content === "string" ? content : stringify(content));
  const clientOf = async (content, options) =>
    new KubeClient(await connect({ kubeconfig: file(content), ...options }));
  const plugin = (name, script) => {
    home.write(name, `#!/bin/sh\n${script}\n`, 0o700);
    return { exec: { apiVersion: "client.authentication.k8s.io/v1", command: `./${name}` } };
  };
  const admin = config({ token: tokens.admin });
  const credential = (status) => `printf %s '${JSON.stringify({ status })}'`;
  const needsInfo = 'case "$KUBERNETES_EXEC_INFO" in *ExecCredential*) ;; *) exit 1 ;; esac';

  test.each([
    ["a token", "admin", admin],
    ["a byte order mark and CRLF", "admin", `\ufeff${stringify(admin).replaceAll("\n", "\r\n")}`],
    [
      "a half-written entry",
      "admin",
      { ...admin, contexts: [{ name: "old", context: {} }, ...admin.contexts] },
    ],
    ["another TLS name", "admin", config({ token: tokens.admin }, { "tls-server-name": "localhost" })],
    ["impersonation", "guest", config({ token: tokens.admin, as: "guest" })],
    [
      "certificate files",
      "holder",
      config({ "client-certificate": "holder.crt", "client-key": "holder.key" }),
    ],
    [
      "a certificate inline",
      "holder",
      config({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) }),
    ],
    [
      "a plugin's token",
      "admin",
      config(plugin("token.sh", `${needsInfo}\n${credential({ token: tokens.admin })}`)),
    ],
    [
      "a plugin's certificate",
      "holder",
      config(plugin("cert.sh", credential({ clientCertificateData: cert, clientKeyData: key }))),
    ],
  ])("with %s signs in as %s", async (_, user, content) => {
    expect(await whoIs(await clientOf(content))).toBe(user);
  });

  test("with a token file reads it again when the token is refused", async () => {
    home.write("token", "expired\n");
    const client = await clientOf(config({ tokenFile: "token" }));
    await expect(whoIs(client)).rejects.toMatchObject({ status: 401 });
    home.write("token", `${tokens.admin}\n`);
    expect(await whoIs(client)).toBe("admin");
  });

  test("whose credentials rotate is read again, and stays with its context and its server", async () => {
    const client = await clientOf(config({ token: "expired" }));
    const elsewhere = config({ token: tokens.admin }, { server: "https://127.0.0.1:1" });
    for (const content of ["users: [{half", elsewhere]) {
      file(content);
      await expect(whoIs(client)).rejects.toMatchObject({ status: 401 });
    }
    const rotated = config({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) });
    rotated.users.push({ name: "other", user: { token: tokens.admin } });
    rotated.contexts.push({ name: "y", context: { cluster: "c", user: "other" } });
    file({ ...rotated, "current-context": "y" });
    expect(await whoIs(client)).toBe("holder");
  });

  test.each([
    ["itself", admin, { kubeconfig: "/dev/zero" }],
    ["its authority", config({}, { "certificate-authority": "/dev/zero" })],
    ["its certificate", config({ "client-certificate": "/dev/zero" })],
    ["its key", config({ "client-key": "/dev/zero" })],
    ["its tokenFile", config({ tokenFile: "/dev/zero" })],
    ["its token-file", config({ "token-file": "/dev/zero" })],
    ["its provider's token", config({ "auth-provider": { config: { tokenFile: "/dev/zero" } } })],
  ])("is refused when %s has no end", async (_, content, options = {}) => {
    const error = await clientOf(content, options).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toMatch(/\/dev\/zero: it is larger than [18] MiB/);
  });

  test("may point at kubectl proxy", async ({ onTestFinished }) => {
    const port = await freePort();
    const launch = () => ({
      command: cluster.binaries.kubectl,
      args: ["proxy", `--port=${port}`],
      env: cluster.env,
    });
    const proxy = await new Service(cluster.workspace, { name: "proxy", launch }).start();
    onTestFinished(() => proxy.kill());
    const client = await clientOf(config({ token: "never-sent" }, { server: `http://127.0.0.1:${port}` }));
    expect(await retry(() => whoIs(client))).toBe("admin");
  });

  test("in several files is merged, the first to define a name winning", async () => {
    const first = { users: [{ name: "u", user: { token: tokens.kubelet } }] };
    const KUBECONFIG = [file("", "empty"), "missing", file(first, "first"), file(admin)].join(delimiter);
    expect(await whoIs(new KubeClient(await connect({ env: { KUBECONFIG } })))).toBe("kubelet");
  });

  test("does not trust a server that its authority did not sign", async () => {
    const client = await clientOf(config({ token: tokens.admin }, { "certificate-authority": "holder.crt" }));
    await expect(whoIs(client)).rejects.toThrow(/certificate/);
  });

  test.each([
    ["no content", "", {}, "has no current context"],
    ["broken YAML", "users: [{token: hunter2", {}, "Cannot read kubeconfig"],
    ["an unknown context", admin, { context: "prod" }, 'no usable context "prod". Its contexts: x.'],
    ["an unknown user", { ...admin, users: [] }, {}, 'no usable user "u"'],
    ["a bare host", config({}, { server: "localhost:6443" }), {}, "must be a URL"],
  ])("with %s is a usage error", async (_, content, options, message) => {
    const error = await clientOf(content, options).catch((error) => error);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(message);
    expect(error.message).not.toContain("hunter2");
  });

  test("with a plugin that fails or hangs says so", async () => {
    const failing = await clientOf(config(plugin("fail.sh", "echo Log in first >&2; exit 1")));
    await expect(whoIs(failing)).rejects.toThrow(/credentials of user "u" .*: Log in first$/);
    const hanging = await clientOf(config(plugin("hang.sh", "read -r answer")));
    await expect(whoIs(hanging, { timeoutMs: 100 })).rejects.toThrow("gave no answer");
  });
});

test("in a pod, the service account is used and its token followed", async () => {
  home.write("pod/ca.crt", ca);
  home.write("pod/namespace", "tide\n");
  const env = {
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: String(controlPlane.port),
    NODETIDE_SERVICE_ACCOUNT_DIR: dirname(home.write("pod/token", "expired")),
  };
  const client = new KubeClient(await connect({ env }));
  expect(client.namespace).toBe("tide");
  await expect(whoIs(client)).rejects.toMatchObject({ status: 401 });
  home.write("pod/token", tokens.admin);
  expect(await whoIs(client)).toBe("admin");
});

describe("the client", () => {
  const ref = (name) => ({ namespace: "default", name });

  test("loses no update to another writer", async () => {
    await kube.create(CONFIG_MAPS, { metadata: ref("counter"), data: { count: "0" } });
    const increment = ({ data }) => ({ data: { count: String(Number(data.count) + 1) } });
    await Promise.all(Array.from({ length: 6 }, () => kube.update(CONFIG_MAPS, ref("counter"), increment)));
    expect((await kube.get(CONFIG_MAPS, ref("counter"))).data.count).toBe("6");
    expect(await kube.update(CONFIG_MAPS, ref("nothing"), increment)).toBeUndefined();
  });

  test("deletes only the object that it was told of", async () => {
    const { metadata } = await kube.create(CONFIG_MAPS, { metadata: ref("doomed") });
    const remove = (uid) => kube.delete(CONFIG_MAPS, metadata, { preconditions: { uid } });
    await expect(remove("another")).rejects.toMatchObject({ status: 409 });
    expect([await remove(metadata.uid), await remove(metadata.uid)]).toEqual([true, false]);
  });

  test("changes nothing in a dry run", async () => {
    const dry = new KubeClient(controlPlane.connection(), { dryRun: true });
    const kept = await kube.create(CONFIG_MAPS, { metadata: ref("kept") });
    await dry.patch(CONFIG_MAPS, ref("kept"), { data: { a: "b" } });
    await dry.delete(CONFIG_MAPS, ref("kept"));
    await dry.create(CONFIG_MAPS, { metadata: ref("unborn") });
    expect(await kube.get(CONFIG_MAPS, ref("kept"))).toEqual(kept);
    expect(await kube.get(CONFIG_MAPS, ref("unborn"))).toBeUndefined();
  });

  test("lists more than one page", async () => {
    const labels = { many: "yes" };
    const create = (_, at) => kube.create(CONFIG_MAPS, { metadata: { ...ref(`many-${at}`), labels } });
    await Promise.all(Array.from({ length: 510 }, create));
    expect(await kube.list(CONFIG_MAPS, { labelSelector: "many" })).toHaveLength(510);
  });
});

test("an Event is not posted again at once, unless its posting failed", async () => {
  const { node } = await cluster.addNode();
  let allowed = false;
  const guard = () => {
    if (!allowed) throw new Error("Not now");
  };
  const events = new EventRecorder(
    new KubeClient(controlPlane.connection(), { guard }),
    "nodetide",
    silentLog,
  );
  const report = { kind: NODES, object: node.metadata, reason: "Tested", message: "All is well." };
  for (allowed of [false, true, true]) {
    events.emit(report);
    await events.flush();
  }
  expect(await kube.list(EVENTS, { fieldSelector: "reason=Tested" })).toHaveLength(1);
  expect(await cluster.kubectl("describe", "node", node.metadata.name)).toContain("All is well.");
});

test("an Event's repeats are counted and posted ever more rarely, and the last is never lost", async () => {
  const clock = new TestClock();
  const events = new EventRecorder(kube, "nodetide", silentLog, clock);
  const report = { kind: NODES, object: { name: "flapping" }, reason: "Repeated", message: "Again." };
  async function postedAfter(ms) {
    await clock.advance(ms);
    await events.flush();
    return (await kube.list(EVENTS, { fieldSelector: "reason=Repeated" })).sort((a, b) => a.count - b.count);
  }
  let lastAt = 0;
  for (let count = 0; count < 120; count++) {
    await clock.advance(10 * SECOND);
    lastAt = clock.now();
    events.emit(report);
    await events.flush();
  }
  const posted = await postedAfter(10 * MINUTE);
  expect(posted.length).toBeLessThan(10);
  expect(posted.at(-1)).toMatchObject({ count: 120, firstTimestamp: posted[0].firstTimestamp });
  expect(Math.abs(Date.parse(posted.at(-1).lastTimestamp) - lastAt)).toBeLessThan(5 * SECOND);
  expect(await postedAfter(60 * MINUTE)).toHaveLength(posted.length);

  events.emit(report);
  expect((await postedAfter(0)).filter(({ count }) => count === 1)).toHaveLength(2);
});
